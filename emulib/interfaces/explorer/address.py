"""A view as the query of an address, and back.

A parameter goes by its name, and the reference's by `ref.NAME`. The other keys have a hyphen, which
no name can have.
"""

import math
from urllib.parse import parse_qsl, urlencode

from emulib.data.outputs import Output
from emulib.errors import SettingError, UnsupportedError
from emulib.interfaces.explorer.curves import drawn
from emulib.interfaces.explorer.offers import Offer, Offers
from emulib.interfaces.explorer.view import Side, View


def written(view: View) -> str:
    """The query, less the zoom, which the page adds."""
    shown, reference = view.shown, view.reference
    query = {"show-model": shown.offer.name, "show-output": shown.output.name, **shown.values}
    query |= {"ref-model": reference.offer.name, "ref-output": reference.output.name}
    pinned = {f"ref.{name}": value for name, value in reference.values.items()}
    return urlencode(query | ({"ref-follows": "1"} if view.follows else pinned), safe="@")


def output_of(offer: Offer, name: str) -> Output:
    """The output that a user named."""
    if name not in offer.outputs:
        known = ", ".join(offer.outputs)
        raise UnsupportedError(f"{offer.name} has no curve {name!r:.80}; it has {known}")
    return offer.outputs[name]


def read(query: str, offers: Offers) -> View:
    """The view of a query. What it leaves out is as at the start."""
    pairs = parse_qsl(query, keep_blank_values=True)
    texts = dict(pairs)
    for key, text in pairs:
        if texts[key] != text:
            raise SettingError(f"{key!r:.80} is given twice; keep one")
    offer = offers[texts.pop("show-model", offers.first.name)]
    output = output_of(offer, texts.pop("show-output", next(iter(offer.outputs))))
    other = offers[texts.pop("ref-model", offer.name)]
    theirs = output_of(other, texts.pop("ref-output", output.name))
    pinned = {key[4:]: texts.pop(key) for key in list(texts) if key.startswith("ref.")}
    follows = texts.pop("ref-follows", "0")
    if follows not in ("0", "1") or (pinned and follows == "1"):
        raise SettingError("ref-follows must be 0, or 1 with no values for the reference")
    logs = {"x": drawn(output.axes[-1])[2], "upper": output.log, "lower": False}
    zoom = {
        part: _ends(part, texts.pop(f"zoom-{part}"), log)
        for part, log in logs.items()
        if f"zoom-{part}" in texts
    }
    shown = Side(offer, output, offer.start).with_texts(texts)
    reference = Side(other, theirs, other.start).with_texts(pinned).checked()
    return View(shown, reference, follows == "1", zoom)


def _ends(part: str, text: str, log: bool) -> tuple[float, float]:
    try:
        low, high = map(float, text.split(","))
    except ValueError:
        low = high = math.nan
    if not (0 if log else -1e300) < low < high < 1e300:
        kind = "positive numbers" if log else "numbers"
        raise SettingError(f"zoom-{part}={text!r:.80} must be two {kind}, as low,high")
    return low, high
