"""Says how a process ended."""

import os
import signal
from collections.abc import Iterable
from typing import IO

from emulib.generation.redaction import without_secrets

_OUTSIDE_SIGNALS = (signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
_LAST_WORDS = 300


def was_killed(status: int) -> bool:
    """Whether a process was ended from outside. A shell passes that on as 128 plus the signal."""
    return -status in _OUTSIDE_SIGNALS or status - 128 in _OUTSIDE_SIGNALS


def ending(status: int, *logs: IO[bytes], templates: Iterable[str] = ()) -> str:
    """The exit status or signal, and the last words of the first log that has any.

    `templates` are the process's arguments and inputs, whose secrets it may have printed.
    """
    cause = f"exit status {status}"
    if status < 0:
        cause = f"signal {-status} ({signal.strsignal(-status)})"
    for log in logs:
        # A log may be huge. Secrets go before the last cut, which could leave half of one.
        log.seek(max(0, log.seek(0, os.SEEK_END) - 2**16))
        text = without_secrets(log.read().decode(errors="replace"), templates)
        words = text[-_LAST_WORDS:].split()
        if words:
            return f"{cause}: {' '.join(words)}"
    return cause
