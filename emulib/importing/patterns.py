"""Finds the files that fit a pattern such as runs/{sample}/Pk_m_z={z}.txt."""

import glob
import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from emulib.errors import DatasetError, SettingError, listed
from emulib.importing.identifiers import identifier
from emulib.importing.options import Options
from emulib.importing.text import NUMBER

_FIELDS = ("{sample}", "{realisation}", "{z}")


class Found(NamedTuple):
    path: Path
    sample: str
    realisation: str
    z: float | None


def find_files(pattern: Path, options: Options, notes: list[str]) -> list[Found]:
    """The files that fit. `{z}` is a number, or one of the labels to which `options.z` gives redshifts."""
    labels = options.z if isinstance(options.z, Mapping) else None
    text = str(pattern).replace("{realization}", "{realisation}")
    if labels is not None and "{z}" not in text:
        raise SettingError(f"--z LABEL=Z says what {{z}} stands for, but {pattern} has no {{z}}")
    redshift = NUMBER if labels is None else "|".join(re.escape(str(label)) for label in labels)
    wildcard, expression = "", ""
    for index, piece in enumerate(re.split(r"(\{[^{}/]*\}|\*)", text)):
        if index % 2 == 0:
            wildcard, expression = wildcard + glob.escape(piece), expression + re.escape(piece)
            continue
        wildcard += "" if wildcard.endswith("*") else "*"
        if piece == "*":
            expression += "[^/]*"
        elif piece not in _FIELDS:
            raise SettingError(
                f"{pattern} has the field {piece}; the fields are {', '.join(_FIELDS)}"
            )
        elif f"(?P<{piece[1:-1]}>" in expression:
            expression += f"(?P={piece[1:-1]})"
        else:
            expression += f"(?P<{piece[1:-1]}>{redshift if piece == '{z}' else '[^/]+?'})"

    found, unfit = [], []
    redshifts = {str(label): str(z) for label, z in (labels or {}).items()}
    for path in sorted(glob.glob(wildcard)):  # noqa: PTH207 (Path.glob refuses absolute patterns)
        if match := re.fullmatch(expression, path):
            fields = match.groupdict("")
            z = float(redshifts.get(fields["z"], fields["z"])) if "z" in fields else None
            sample, realisation = (
                identifier(fields.get(name, "")) for name in ("sample", "realisation")
            )
            found.append(Found(Path(path), sample, realisation, z))
        else:
            unfit.append(path)
    hint = "if {z} is not the redshift itself, say what it means with --z LABEL=Z,LABEL=Z"
    if not found:
        raise DatasetError(
            f"no file fits {pattern}; "
            + (f"{unfit[0]} nearly does: {hint}" if unfit else "check the path")
        )
    if unfit and labels is None:
        notes.append(
            f"passed over, as they don't quite fit the pattern: {listed(unfit, 2)}; {hint}"
        )
    return found
