"""The recipes for the non-linear spectrum: the model that has one, and the one that a model has."""

import re

from emulib.cosmology import MatterPower
from emulib.errors import SettingError, UnsupportedError

MODELS = {"mead2020": "hmcode", "mead2016": "hmcode2016", "takahashi": "halofit"}
"""The shipped model for each of CAMB's recipes. The simulator `camb` has the same names."""

_OTHER_NAMES = {"mead": "mead2016", "mead2020_feedback": "mead2020"}
_N_BODY = "n.?body"
_ON_A_CARD = {
    "mead2020": r"hmcode.?2020|mead2020",
    "mead2016": r"hmcode.?2016|mead2016",
    "takahashi": r"takahashi",
}


def model_for(version: str | None) -> str:
    """The shipped model for CAMB's `halofit_version`.

    Where there is none it is `hmcode`, whose linear spectra still serve: see `check_recipe`.
    """
    return MODELS.get(_plain(version), "hmcode")


def _plain(version: str | None) -> str:
    return _OTHER_NAMES.get(str(version), str(version))


def recipe(model: MatterPower) -> str | None:
    """CAMB's name for the recipe of the model's non-linear spectrum; None for N-body runs."""
    source = model.card.source if model.card else ""
    # A source with several recipes names that of `power` first. Joined datasets have a line each.
    found = {_first_recipe(line) for line in source.splitlines()} or {None}
    if found != {None} or re.search(_N_BODY, source, re.IGNORECASE):
        return found.pop() if len(found) == 1 else None
    # These parameters exist only in HMcode.
    if "logT_AGN" in model.space:
        return "mead2020"
    return "mead2016" if "A_baryon" in model.space else None


def _first_recipe(text: str) -> str | None:
    patterns = [f"(?P<{name}>{pattern})" for name, pattern in _ON_A_CARD.items()]
    match = re.search("|".join([_N_BODY, *patterns]), text, re.IGNORECASE)
    return match.lastgroup if match else None


def check_recipe(model: MatterPower, version: str, feedback: bool, where: str, opt_in: str) -> None:
    """Refuse CAMB's `halofit_version` unless the model's non-linear spectrum is that one.

    `feedback` says whether logT_AGN is given. `where` names the setting, and `opt_in` is the way
    to keep it for CAMB alone.
    """
    own, wanted = recipe(model), _plain(version)
    if version == "mead2020_feedback" and "logT_AGN" not in model.space:
        raise UnsupportedError(
            f"{model.label} has no baryonic feedback; remove {where}, or use the model 'hmcode'"
        )
    if wanted != own:
        has = f"is that of {own}" if own else "is none of CAMB's"
        other = (
            f"use the model {MODELS[wanted]!r}"
            if wanted in MODELS
            else f"choose from {', '.join(MODELS)}"
        )
        raise UnsupportedError(
            f"{where} asks for {version}, and the non-linear spectrum of {model.label} {has}; "
            f"remove it, {other}, or {opt_in}"
        )
    if version == "mead2020" and (feedback or "logT_AGN" in model.space.fixed):
        raise SettingError(
            f"{where} asks for mead2020, which has no feedback, and logT_AGN is given; set it to "
            "mead2020_feedback, or remove one of them"
        )
