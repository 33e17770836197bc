"""What the lines above a file's results say of them: columns, logarithms, units and redshift."""

import functools
import re
from collections.abc import Sequence
from typing import NamedTuple

from emulib.data.units import is_same, is_unit, match, untypeset
from emulib.errors import DatasetError, SettingError
from emulib.importing.curves import ROUNDED_Z
from emulib.importing.labels import LOGARITHM, Label, labels_of
from emulib.importing.options import Options
from emulib.importing.text import TextFile

_LONGEST_LINE = 2000
_MOST_LINES = 500
_ENDS_IN_A_NUMBER = re.compile(r"(?<![\w^(.-])[-+]?\.?\d[\d.]*([eE][-+]?\d+)? ?$")


class Heading(NamedTuple):
    """A file's titles, in plain text, and by role ("k", "value", "z", "error") its columns."""

    origin: str
    titles: list[str]
    columns: dict[str, int]
    labels: dict[str, Label]


def titled(
    origin: object, lines: Sequence[str], options: Options, labels: dict[str, Label]
) -> Heading:
    """The heading of a file that has no line of labels, with those that it states otherwise."""
    half = _MOST_LINES // 2
    lines = lines if len(lines) <= _MOST_LINES else [*lines[:half], *lines[-half:]]
    titles = [_plain(line[:_LONGEST_LINE], options.conventions.rewrites) for line in lines]
    return Heading(str(origin), titles, {}, labels)


@functools.lru_cache(maxsize=1024)  # the files of a suite mostly share their headers
def _plain(line: str, rewrites: tuple[tuple[str, str], ...]) -> str:
    line = untypeset(line.lstrip().lstrip("#%")).strip(" ")
    for pattern, replacement in rewrites:
        line = re.sub(pattern, replacement, line)
    return line


def heading_of(file: TextFile, options: Options) -> Heading:
    """A run's heading, with its columns by the user's word, the header, or the usual order."""
    lines = titled(file.path, [line.text for line in file.above], options, {}).titles
    labels, titles = _split_labels(lines, file, options)
    roles = _roles(file, labels, options)
    columns = {role: column for column, role in enumerate(roles) if role}
    by_role = {role: labels[column] for role, column in columns.items()}
    return Heading(str(file.path), titles, columns, by_role)


def _split_labels(
    lines: list[str], file: TextFile, options: Options
) -> tuple[list[Label], list[str]]:
    """The labels of the columns, from the line that best fits them, and the other lines."""
    named: dict[int, list[Label]] = {}
    units: dict[int, list[Label]] = {}
    for index, line in enumerate(lines):
        labels = labels_of(
            line if file.delimiter == "\t" else _spaced(line), file.delimiter, options
        )
        if len(labels) == file.width and not _role(Label(name=line), options):
            (named if any(label.name for label in labels) else units)[index] = labels
    if not named:
        return [Label()] * file.width, lines

    def fit(index: int) -> tuple[int, int]:
        return sum(bool(_role(label, options)) for label in named[index]), index

    best = max(named, key=fit)
    if not fit(best)[0] and options.conventions.units:
        # It may be a title with as many words as there are columns. Its units are found there.
        return [label._replace(units=()) for label in named[best]], lines
    below = units.get(best + 1, [Label()] * file.width)
    if best + 1 in named and all(is_unit(label.text) for label in named[best + 1]):
        below = [Label(units=(label.text,)) for label in named[best + 1]]
    labels = [a._replace(units=a.units + b.units) for a, b in zip(named[best], below, strict=True)]
    return labels, lines[:best] + lines[best + 1 :]


def _spaced(line: str) -> str:
    return " ".join(line.split())


def _patterns(options: Options) -> dict[str, str]:
    name, conventions = re.escape(options.name), options.conventions
    usual_k = r"k(/?h|_\w+)?|" if options.log_axis else ""
    return {
        "k": rf"{usual_k}{re.escape(options.axis)}|{conventions.axis_label}",
        "value": f"{name}|{conventions.value_label}",
        "z": "z|redshift",
        "error": f"({name}|{conventions.value_label})_error",
    }


def _role(label: Label, options: Options) -> str:
    for role, pattern in _patterns(options).items():
        if re.fullmatch(pattern, label.name, re.IGNORECASE):
            return role
    return ""


def _roles(file: TextFile, labels: list[Label], options: Options) -> list[str]:
    found = [_role(label, options) for label in labels]
    if options.columns is not None:
        return _stated_roles(file, labels, found, options)
    if _is_complete(found):
        return found
    ask = f"name the columns with --columns, as in {options.axis},{options.name},- (- skips one)"
    if file.width != 2:
        raise DatasetError(
            f"{file.path} has {file.width} columns, and no header that says which to read; {ask}"
        )
    if found[0] not in ("", "k") or found[1] not in ("", "value"):
        raise DatasetError(
            f"{file.path}: the columns {', '.join(label.text for label in labels)} are not "
            f"plainly {options.axis} and {options.name}; {ask}"
        )
    return ["k", "value"]


def _stated_roles(
    file: TextFile, labels: list[Label], found: list[str], options: Options
) -> list[str]:
    own = {"z": "z", "value": "value", "P": "value", "error": "error"}
    own |= {options.axis: "k", options.name: "value", f"{options.name}_error": "error"}
    roles = [own.get(name, "") for name in options.columns or ()]
    if not _is_complete(roles):
        raise SettingError(
            f"--columns must name {options.axis} and {options.name} once each, and may name z "
            "and error"
        )
    if len(roles) != file.width:
        raise DatasetError(
            f"{file.path} has {file.width} columns, but --columns names {len(roles)}"
        )
    for number, (role, other) in enumerate(zip(roles, found, strict=True)):
        if role and other and role != other and _is_complete(found):
            raise DatasetError(
                f"the header of {file.path} calls column {number + 1} {labels[number].text}, which "
                "--columns contradicts; mend one, or pass over the header with --skip-lines"
            )
    return roles


def _is_complete(roles: list[str]) -> bool:
    optional = max(roles.count("z"), roles.count("error"))
    return roles.count("k") == roles.count("value") == 1 and optional <= 1


def check_quantity(heading: Heading, width: int, options: Options) -> None:
    """Refuse a file that says that it holds something else, such as a multiple of the output."""
    conventions = options.conventions
    k, value = (heading.labels.get(role, Label()) for role in ("k", "value"))
    unknown = [label for label in (k, value) if not _role(label, options)]
    said = [
        label.text
        for label in unknown
        if re.fullmatch(conventions.other_labels, label.name, re.IGNORECASE)
    ]
    if len(said) < len(unknown) == 2:
        said = []  # a title of two words, such as "source: runs/7"
    if value in unknown:
        # In a wider file, a title may well describe another column.
        texts = [value.text, *(heading.titles if width <= 2 else [])]
        said += [t for t in texts if re.search(conventions.other_quantities, t, re.IGNORECASE)]
    if said:
        raise DatasetError(
            f"the header of {heading.origin} says {said[0]!r:.80}, so its columns are not plainly "
            f"{options.axis} and {options.name}; convert them, or import them under another "
            "--name. If the header is wrong, pass over it with --skip-lines"
        )


def scale_of(heading: Heading, role: str, options: Options) -> str | None:
    """Whether the column of "k" or "value" holds logarithms, by the user's word or the header's."""
    flag, given = ("--k-scale", options.k_scale) if role == "k" else ("--scale", options.scale)
    label = heading.labels.get(role, Label())
    if label.scale:
        is_own = _role(label, options) == role or bool(options.conventions.units)
        if given is None and is_own and label.scale != "log":
            return label.scale
        # The logarithm of something else may itself be the output.
        allowed = ["log10", "ln"] if label.scale == "log" else [label.scale]
        allowed += [] if is_own else ["linear"]
        if given not in allowed:
            raise DatasetError(
                f"the header of {heading.origin} has the column {label.text}; state logarithms "
                f"with {flag} {' or '.join(allowed)}" + (f", not {given}" if given else "")
            )
    logarithm = rf"{LOGARITHM}(?i:{_patterns(options)[role]})\b|(?i:\blog_?10\b(?! ?\(?\w))"
    for title in heading.titles if given is None else ():
        if re.search(logarithm, title):
            raise DatasetError(
                f"the header of {heading.origin} says {title!r:.80}; state logarithms with {flag} "
                f"log10 or ln, or give {flag} linear"
            )
    return given


def units_of(heading: Heading, role: str, options: Options) -> str:
    """The units of "k" or "value" that the user or the file states. All who do must agree."""
    conventions = options.conventions
    flag, given, known = (
        ("--k-units", options.k_units, conventions.axis_units)
        if role == "k"
        else ("--units", options.units, conventions.units)
    )
    choices = " or ".join(map(repr, known))
    if given is not None and known and not match(given, known):
        raise SettingError(f"{flag} of {options.name} is {choices}, or a multiple; not {given!r}")

    labelled = list(heading.labels.get(role, Label()).units)
    for text in labelled:
        if known and not match(text, known):
            raise DatasetError(
                f"the header of {heading.origin} has the units {text!r:.80}, where {choices} or "
                "a multiple is needed; mend it, or pass over it with --skip-lines"
            )
    in_titles, of_numbers = _units_in(heading.titles, known, options)
    # "k from 0.01 to 10 h/Mpc" gives the axis's units; "a volume of 1e9 Mpc^3" gives none.
    if role == "k" and not labelled and not in_titles:
        in_titles = of_numbers
    if given is not None:
        contrary = [text for text in labelled if not is_same(text, given)]
        if not labelled and not any(is_same(text, given) for text in in_titles):
            contrary = in_titles
        if contrary:
            raise DatasetError(
                f"the header of {heading.origin} says {contrary[0]}, but {flag} is {given}; "
                "mend one"
            )
        return given

    stated = labelled + in_titles
    if not stated and not options.log_axis:
        return ""
    # A title's Gpc^3 may be the volume of the box, so only a label can scale the values.
    is_clear = labelled or (stated and any(is_same(stated[0], unit) for unit in known))
    if not is_clear or not all(is_same(text, stated[0]) for text in stated):
        how = (
            f"is unclear on its units ({', '.join(stated)})"
            if stated
            else "does not state its units"
        )
        raise DatasetError(
            f"{heading.origin} {how}; give {flag} {choices or 'UNITS (1 for a pure number)'}"
        )
    return stated[0]


def _units_in(
    titles: list[str], known: Sequence[str], options: Options
) -> tuple[list[str], list[str]]:
    """The units of one kind in running text: those that stand alone, and those after a number."""
    found = [
        (unit[0], _ENDS_IN_A_NUMBER.search(title[: unit.start()]))
        for title in map(_spaced, titles)
        for unit in re.finditer(options.conventions.unit_in_text, title)
        if match(unit[0], known)
    ]
    return [u for u, number in found if not number], [u for u, number in found if number]


def redshift_of(heading: Heading, given: float | None, options: Options) -> float | None:
    """The redshift that is `given`, or that the heading states. Where both are, they must agree."""
    conventions = options.conventions
    expected = given is not None or conventions.needs_z
    lines = [*heading.titles, *(label.text for label in heading.labels.values())]
    stated = [z for line in lines for z in conventions.stated_z(line, expected)]
    if given is None:
        if stated and max(stated) - min(stated) > ROUNDED_Z:
            raise DatasetError(
                f"the header of {heading.origin} has z={min(stated):g} and z={max(stated):g}; "
                "say which it is at with --z, or with {z} in the pattern"
            )
        return stated[0] if stated else None
    if stated and all(abs(z - given) > ROUNDED_Z for z in stated):
        raise contrary_redshift(heading.origin, stated[0], given)
    return given


def contrary_redshift(origin: object, stated: float, given: float) -> DatasetError:
    """The error for a file that is at another redshift than it was given as."""
    return DatasetError(
        f"{origin} says that it is at z={stated:g}, not z={given:g}; mend one, or if {{z}} in the "
        "pattern is an index, give each its redshift, as in --z 1=0,2=0.5"
    )
