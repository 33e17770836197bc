"""Finds the files that fit a pattern such as runs/{sample}/Pk_m_z={z}.txt."""

import collections
import glob
import itertools
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import NamedTuple

from emulib.errors import DatasetError, SettingError, listed
from emulib.importing.cells import NUMBER
from emulib.importing.identifiers import identifier
from emulib.importing.options import Options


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
    text = str(pattern).replace("{realization}", "{realisation}")
    pieces = re.split(r"(\{[^{}/]*\}|\*)", text)  # plain text and fields, in turn
    expressions = [_expression(pieces, "[^/]+?", redshift)]
    if samples and re.search(r"\*|,}", text):
        names = "|".join(map(re.escape, sorted(samples, key=len, reverse=True)))
        whole_number = r"(?!\d)" if "{sample}*" in text else ""
        expressions.insert(0, _expression(pieces, rf"(?<!\d)0*(?:{names}){whole_number}", redshift))

    found, unfit = [], []
    for path in sorted(glob.glob("*".join(map(glob.escape, pieces[::2])))):  # noqa: PTH207 (absolute)
        if match := re.fullmatch(expressions[0], path) or re.fullmatch(expressions[-1], path):
            fields = collections.defaultdict(str, match.groupdict(""))
            z = float(labels.get(fields["z"], fields["z"])) if "z" in fields else None
            sample, realisation = identifier(fields["sample"]), identifier(fields["realisation"])
            found.append(Found(Path(path), sample, realisation, z, fields["output"]))
        else:
            unfit.append(path)

    hint = "if {z} is not the redshift itself, say what it means with --z LABEL=Z,LABEL=Z"
    if not found:
        way_out = f"{unfit[0]} nearly does: {hint}" if unfit else "check the path"
        raise DatasetError(f"no file fits {pattern}; {way_out}")
    if unfit and not labels:
        notes.append(
            f"passed over, as they don't quite fit the pattern: {listed(unfit, 2)}; {hint}"
        )
    return found


def _expression(pieces: list[str], sample: str, redshift: str) -> str:
    """A regular expression that reads a pattern's fields, given those for two of them."""
    fields = {"sample": sample, "realisation": "[^/]+?", "z": redshift, "output": r"[^\W_]\w*?"}

    def translated(index: int, piece: str) -> str:
        name = piece[1:-1]
        if index % 2 == 0:
            return re.escape(piece)
        if piece == "*":
            return "[^/]*"
        if "," in name:
            return f"(?:{'|'.join(map(re.escape, name.split(',')))})"
        if name not in fields:
            raise SettingError(
                f"{''.join(pieces)} has the field {piece}; the fields are {', '.join(fields)}"
            )
        return f"(?P={name})" if piece in pieces[:index] else f"(?P<{name}>{fields[name]})"

    return "".join(itertools.starmap(translated, enumerate(pieces)))
