"""How cosmologists' files label spectra, state their units and give their redshift."""

import re

from emulib.cosmology.power.layout import K_UNITS, POWER_UNITS
from emulib.cosmology.stated import checked_parameters
from emulib.importing.cells import NUMBER
from emulib.importing.conventions import Conventions

# A unit in running text: one length, to a power, with h on either side.
_POWER = r"(?: ?\^ ?(?:\([-+]?\d+\)|[-+]?\d+)|-?\d(?![\d.:]))?"
_JOIN = r"(?: ?[/*.] ?| )?"
_H = rf"(?:(?<![A-Za-z_])h(?![A-Za-z_]){_POWER}|\(h{_POWER}\){_POWER})"
_LENGTH = rf"(?<![A-Za-z_])h?c?(?i:[kMG]?pc)h?(?![A-Za-z_]){_POWER}"
_BEFORE = rf"(?:{_H}{_JOIN}|(?<![\d.^-])1 ?/ ?)?"
_AFTER = rf"(?: ?[/*.] ?{_H}| (?>{_H})(?! ?=|{_JOIN}{_LENGTH}))?"
_BRACKETED = rf"[(\[] ?{_BEFORE}{_LENGTH}{_AFTER} ?[)\]]{_POWER}"
_MULTIPLE = rf"(?:(?<=units of ){NUMBER}{_POWER} )?"
_UNIT = rf"{_MULTIPLE}{_BEFORE}(?:{_BRACKETED}|{_LENGTH}){_AFTER}"

_OTHER_QUANTITIES = (
    r"(delta|\u0394)\w* ?(\^ ?\(?2|2|_?sq)|dimensionless[ _](matter )?(power|p\b)"
    r"|\bk ?(\^ ?\(?[\d./]+\)?|\d) ?[*_]? ?P|\bk ?\* ?P|\bk[ ,;\t]+k ?P|\bP(\(k\))? ?\*? ?k ?\^"
)
_OTHER_LABELS = (
    r".*([/*^+]|delta|\u0394|ratio|boost|suppress|response|transfer|sqrt|modes|counts?\b).*"
    r"|(.*_)?(err(or)?s?|sig(ma)?|std(dev)?|var(iance)?|cov|shot(noise)?|noise)(_.*)?"
    r"|k_?p\w*|d2\w*|xi\w*|[bdt]_?k?|dp(_?k)?|r|s|l|ell|lambda"
)

_STATED = r"""["']?\s*(?:[=:]|\bis\b|\bof\b)\s*"""
_REDSHIFT = re.compile(rf"\bredshift(?: \(?z\)?)?(?:{_STATED}|\s+)({NUMBER})", re.IGNORECASE)
_BARE_Z = re.compile(rf"\bz(?:_?(?:out|snap|eff)\w*)?{_STATED}({NUMBER})")
_SCALE_FACTOR = re.compile(
    rf"(?:\b(?:scale|expansion)[ _]?factor(?: \(?a\)?)?|\ba_?exp)(?:{_STATED}|\s+)({NUMBER})",
    re.IGNORECASE,
)
_ALONE = re.compile(rf"\s*([zZa])(?:{_STATED}|\s+)({NUMBER})\s*")
"""Above a spectrum, a line that has nothing else is no metallicity and no parameter `a`."""
_OF_SOMETHING_ELSE = re.compile(
    r"\b(init|start|ics?\b|sigma|normali|reion|pivot|final|max|min)[^,;=:]{0,25}$", re.IGNORECASE
)


def conventions(name: str, axis: str) -> Conventions:
    """The conventions for the output `name` along `axis`. Any output may have a redshift."""
    if axis != "k" or name.split("_")[0] != "power":
        return Conventions(value_label="p(_?k|ower)?", stated_z=_redshifts)
    return Conventions(
        axis_label=r"k(h|_\w+)?|wave_?numbers?",
        value_label=r"p(_?k|ower([ _]spectrum)?)?",
        axis_units=K_UNITS,
        units=POWER_UNITS,
        unit_in_text=_UNIT,
        # CAMB's k/h is in h/Mpc.
        rewrites=((r"\bk ?/ ?h\b(?: ?[\[(](?:h|1) ?/ ?Mpc[\])]| Mpc\^-1)?", "k [h/Mpc]"),),
        other_labels=_OTHER_LABELS,
        other_quantities=_OTHER_QUANTITIES,
        needs_z=True,
        stated_z=_redshifts_of_a_spectrum,
        check=checked_parameters,
    )


def _redshifts(line: str, expected: bool) -> list[float]:
    """The redshifts that a line gives for the results. A bare z counts only if one is expected."""
    found = _numbers(_REDSHIFT, line) + (_numbers(_BARE_Z, line) if expected else [])
    scale_factors = _numbers(_SCALE_FACTOR, line) if expected and not found else []
    return found + [round(1 / a - 1, 6) for a in scale_factors if a > 0]


def _redshifts_of_a_spectrum(line: str, expected: bool) -> list[float]:
    alone = _ALONE.fullmatch(line)
    if alone and (alone[1] != "a" or 0 < float(alone[2]) <= 1):
        line = f"{'scale factor' if alone[1] == 'a' else 'redshift'} = {alone[2]}"
    return _redshifts(line, expected)


def _numbers(pattern: re.Pattern[str], line: str) -> list[float]:
    return [
        float(match[1])
        for match in pattern.finditer(line)
        if not _OF_SOMETHING_ELSE.search(line[: match.start()])
    ]
