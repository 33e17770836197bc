"""Finds the files that fit a pattern such as runs/{sample}/Pk_m_z={z}.txt."""

import glob
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import NamedTuple

from emulib.errors import DatasetError, SettingError, listed
from emulib.importing.identifiers import identifier
from emulib.importing.options import Options
from emulib.importing.text import NUMBER

_FIELDS = ("{sample}", "{realisation}", "{z}", "{output}")


class Found(NamedTuple):
    """A file that fits a pattern, with what its fields stand for."""

    path: Path
    sample: str
    realisation: str
    z: float | None
    output: str


def find_files(
    pattern: Path, options: Options, notes: list[str], samples: Collection[str] = ()
) -> list[Found]:
    """The files that fit. `{z}` is a number, or a label to which `options.z` gives a redshift.

    Where a `*` lets `{sample}` end in several places, as in run_1_00_pk.dat, it is the longest of
    `samples` that fits.
    """
    meanings = options.z if isinstance(options.z, Mapping) else {}
    labels = {str(label): str(z) for label, z in meanings.items()}
    if labels and "{z}" not in str(pattern):
        raise SettingError(f"--z LABEL=Z says what {{z}} stands for, but {pattern} has no {{z}}")
    redshift = "|".join(map(re.escape, labels)) if labels else NUMBER
    wildcard, expression = _translated(pattern, "[^/]+?", redshift)
    named = expression
    if samples and re.search(r"\*|,}", str(pattern)):
        names = "|".join(map(re.escape, sorted(samples, key=len, reverse=True)))
        whole_number = r"(?!\d)" if "{sample}*" in str(pattern) else ""
        named = _translated(pattern, rf"(?<!\d)0*(?:{names}){whole_number}", redshift)[1]

    found, unfit = [], []
    for path in sorted(glob.glob(wildcard)):  # noqa: PTH207 (Path.glob refuses absolute patterns)
        match = re.fullmatch(named, path) or re.fullmatch(expression, path)
        if match is None:
            unfit.append(path)
            continue
        fields = match.groupdict("")
        z = float(labels.get(fields["z"], fields["z"])) if "z" in fields else None
        sample, realisation, output = (
            fields.get(f, "") for f in ("sample", "realisation", "output")
        )
        found.append(Found(Path(path), identifier(sample), identifier(realisation), z, output))

    hint = "if {z} is not the redshift itself, say what it means with --z LABEL=Z,LABEL=Z"
    if not found:
        way_out = f"{unfit[0]} nearly does: {hint}" if unfit else "check the path"
        raise DatasetError(f"no file fits {pattern}; {way_out}")
    if unfit and not labels:
        notes.append(
            f"passed over, as they don't quite fit the pattern: {listed(unfit, 2)}; {hint}"
        )
    return found


def _translated(pattern: Path, sample: str, redshift: str) -> tuple[str, str]:
    """A wildcard that finds the candidates, and a regular expression that reads their fields."""
    text = str(pattern).replace("{realization}", "{realisation}")
    fields = {"sample": sample, "realisation": "[^/]+?", "z": redshift, "output": r"[^\W_]\w*?"}
    wildcard, expression = "", ""
    for index, piece in enumerate(re.split(r"(\{[^{}/]*\}|\*)", text)):
        if index % 2 == 0:
            wildcard += glob.escape(piece)
            expression += re.escape(piece)
            continue
        wildcard += "" if wildcard.endswith("*") else "*"
        field = piece[1:-1]
        if piece == "*":
            expression += "[^/]*"
        elif "," in piece:
            expression += f"(?:{'|'.join(map(re.escape, field.split(',')))})"
        elif piece not in _FIELDS:
            raise SettingError(
                f"{pattern} has the field {piece}; the fields are {', '.join(_FIELDS)}"
            )
        elif f"(?P<{field}>" in expression:
            expression += f"(?P={field})"
        else:
            expression += f"(?P<{field}>{fields[field]})"
    return wildcard, expression
