"""Keeps keys and passwords out of the reasons for failed runs, which are stored and shared."""

import os
import re
from collections.abc import Iterable

_TELLING_NAME = re.compile(r"key|token|secret|pass|licen[cs]e|credential|auth|serial", re.I)
_WORD = re.compile(r"""[^\s=:,;'"{}@]+""")
_KEY_LIKE = re.compile(r"(?=.*[0-9])(?=.*[A-DF-Za-df-z])[^/].{7,}")
"""Letters and digits, other than a number or a path."""


def without_secrets(text: str, templates: Iterable[str] = ()) -> str:
    """`text` without what may be secret in the environment, or in arguments and inputs."""
    secrets = {}
    for name, value in os.environ.items():
        is_long = len(value) >= 8 and not value.startswith("/")
        if is_long or (len(value) >= 4 and _TELLING_NAME.search(name)):
            secrets[value] = f"${name}"

    previous = ""
    for template in templates:
        words = _WORD.findall(template)
        is_a_value = len(template.split()) == 1 and "{" not in template
        for word in words:
            is_announced = len(word) >= 4 and _TELLING_NAME.search(previous)
            is_long = is_a_value and len(word) >= 6 and not word.startswith(("--", "/"))
            if is_announced or is_long or _KEY_LIKE.fullmatch(word):
                secrets[word] = "[hidden]"
                if word.startswith("-"):  # an option's letter, and then its value
                    secrets[word[2:] if len(word) > 5 else word] = "[hidden]"
            previous = word

    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, secrets[secret])
    return text
