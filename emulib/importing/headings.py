"""What the lines above a spectrum say of it: its columns, its units and its redshift."""

import re

from emulib.errors import DatasetError, SettingError
from emulib.importing.options import Options
from emulib.importing.text import NUMBER, TextFile, trimmed

_SPELLED = {
    "--k-units": {
        "h/Mpc": r"\bh ?/ ?Mpc\b(?!\)?\^?-?3)|\bh[ *.]?Mpc\^?\{?-1|\bk/h\b",
        "1/Mpc": r"\b1 ?/ ?Mpc\b|(?<!h)(?<!h[ *.])Mpc\^?\{?-1(?!\}? ?h\b)",
    },
    "--units": {
        "(Mpc/h)^3": r"\(Mpc ?/ ?h\)(\^|\*\*)?[3³]|Mpc\^?[3³] ?/ ?h\^?[3³]|h\^?\{?-3\}? ?Mpc\^?3",
        "Mpc^3": r"(?<!-3 )(?<!-3\} )\bMpc(\^|\*\*)?[3³](?! ?/? ?h)",
    },
}
_LONGEST_HEADER = 2000
# White space of any kind, TeX's spaces and the signs of a product; but not the power in Mpc**3.
_GAP = re.compile(r"(?:[\s~\xb7\u22c5]|\\[,;: ]|(?<!\*)\*(?!\*))+")
_UNITS = re.compile(r"\[[^\]]*\]|\(?\(Mpc ?/ ?h\)\S*|\([^()]*Mpc[^()]*\)|\b\d+:")
_ROLES = {"k": r"k(/?h|_\w+)?", "z": r"z|redshift", "value": r"p(_?k|\(k\)|ower)?"}
_NOT_PLAIN = re.compile(r"\b(log|ln\b|ln_?[kp]|delta)|Δ", re.IGNORECASE)


def _heading(file: TextFile) -> str:
    """The lines above the rows, with one space for each gap, so that h can't come apart from its Mpc^-1."""
    return _GAP.sub(" ", " ".join(line.text for line in file.above))


def plain_units(units: str, flag: str, options: Options) -> str:
    """The units of a power spectrum or its k in the spelling of datasets; those of other outputs as given."""
    if not options.is_spectrum:
        return units
    for plain, spelling in _SPELLED[flag].items():
        if re.fullmatch(spelling, units):
            return plain
    raise SettingError(
        f"{flag} of a power spectrum is {' or '.join(map(repr, _SPELLED[flag]))}, not {units!r}"
    )


def units_of(file: TextFile | None, flag: str, options: Options) -> str:
    """The units that the user or the file states. Where both do, they must agree."""
    given = options.units if flag == "--units" else options.k_units
    given = None if given is None else plain_units(given, flag, options)
    heading = _heading(file) if file and options.is_spectrum else ""
    stated = [plain for plain, spelling in _SPELLED[flag].items() if re.search(spelling, heading)]
    if file and given and stated and given not in stated:
        raise DatasetError(
            f"the header of {file.path} says {stated[0]}, but {flag} is {given}; mend one"
        )
    if given is None and len(stated) != 1:
        choices = " or ".join(f"'{plain}'" for plain in _SPELLED[flag])
        raise DatasetError(
            f"{file.path if file else 'the matrix'} does not state its units; give {flag} "
            + (choices if options.is_spectrum else "UNITS ('1' for a pure number)")
        )
    return stated[0] if given is None else given


def redshifts_in(file: TextFile) -> list[float]:
    """The redshifts in a title such as CLASS's."""
    stated = re.findall(rf"\bredshift(?: z)? ?[=:] ?({NUMBER})", _heading(file))
    return [float(z) for z in stated]


def columns_of(file: TextFile, options: Options) -> dict[str, int]:
    """Where `k`, `value` and any `z` stand: by the user's word, the header, or else the usual order."""
    if options.columns is not None:
        own = {options.axis: "k", "z": "z", options.name: "value", "value": "value", "P": "value"}
        roles = [own.get(name, "") for name in options.columns]
        if not _complete(roles):
            raise SettingError(
                f"--columns must name {options.axis} and {options.name} once each, and may name z"
            )
        if len(roles) != file.width:
            raise DatasetError(
                f"{file.path} has {file.width} columns, but --columns names {len(roles)}"
            )
    else:
        roles = _header_roles(file, options)
    return {role: column for column, role in enumerate(roles) if role}


def _complete(roles: list[str]) -> bool:
    return roles.count("k") == roles.count("value") == 1 and roles.count("z") <= 1


def _header_roles(file: TextFile, options: Options) -> list[str]:
    names = _ROLES | {"value": f"{_ROLES['value']}|{re.escape(options.name)}"}
    names |= {} if options.log_axis else {"k": re.escape(options.axis)}
    ask = f"name the columns with --columns, as in {options.axis},{options.name},- (- skips one)"
    for line in reversed(file.above):
        labels = trimmed(
            file.split(line._replace(text=_UNITS.sub("", line.text[:_LONGEST_HEADER])))
        )
        if len(labels) != file.width:
            continue
        roles = [
            next((r for r in names if re.fullmatch(names[r], x, re.IGNORECASE)), "") for x in labels
        ]
        if _complete(roles):
            return roles
        if _NOT_PLAIN.search(line.text) or any(
            r and r != e for r, e in zip(roles, ("k", "value"), strict=False)
        ):
            raise DatasetError(
                f"{file.place(line)}: the columns {', '.join(labels)} are not plainly "
                f"{options.axis} and {options.name}; {ask}, and state logarithms with --scale and "
                "--k-scale"
            )
    if file.width != 2:
        raise DatasetError(
            f"{file.path} has {file.width} columns, and no header that says which to read; {ask}"
        )
    return ["k", "value"]
