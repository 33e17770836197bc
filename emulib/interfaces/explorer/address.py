"""A view as the query of an address, and back.

A parameter goes by its name, and the reference's by `ref.NAME`. What is kept for another model is
`kept.NAME` and `ref-kept.NAME`. The other keys have a hyphen, which no name can have.
"""

from urllib.parse import parse_qsl, urlencode

from emulib.errors import SettingError
from emulib.interfaces.explorer.controls import to_number
from emulib.interfaces.explorer.curves import horizontal_scale
from emulib.interfaces.explorer.models import Models
from emulib.interfaces.explorer.view import Prediction, View


def written(view: View) -> str:
    """The query, less the zoom, which the page adds."""
    shown, other = view.shown, view.reference
    query = view.menus | shown.values | {f"kept.{name}": v for name, v in shown.kept.items()}
    pinned = {f"ref.{name}": value for name, value in other.values.items()}
    pinned |= {f"ref-kept.{name}": value for name, value in other.kept.items()}
    return urlencode(query | ({"ref-follows": "1"} if view.follows else pinned), safe="@")


def read(query: str, models: Models) -> View:
    """The view of a query. What it leaves out is as at the start."""
    pairs = parse_qsl(query, keep_blank_values=True)
    texts = dict(pairs)
    if twice := [key for key, text in pairs if texts[key] != text]:
        raise SettingError(f"{twice[0]!r:.80} is given twice; keep one")
    model = models[texts.pop("show-model", models.first.name)]
    output = model.output(texts.pop("show-output", next(iter(model.outputs))))
    other = models[texts.pop("ref-model", model.name)]
    theirs = other.output(texts.pop("ref-output", output.name))
    kept, pinned, pinned_kept = (
        {key.removeprefix(prefix): texts.pop(key) for key in list(texts) if key.startswith(prefix)}
        for prefix in ("kept.", "ref.", "ref-kept.")
    )
    follows = texts.pop("ref-follows", "0")
    if follows not in ("0", "1") or (pinned and follows == "1"):
        raise SettingError("ref-follows must be 0, or 1 with no values for the reference")
    logs = {"x": horizontal_scale(output.axes[-1])[2], "upper": output.log, "lower": False}
    zoom = {
        part: _limits(part, texts.pop(f"zoom-{part}"), log)
        for part, log in logs.items()
        if f"zoom-{part}" in texts
    }
    shown = Prediction(model, output, model.start, kept).with_values(texts)
    reference = Prediction(other, theirs, other.start, pinned_kept).with_values(pinned).checked()
    return View(shown, reference, follows == "1", zoom)


def _limits(part: str, text: str, log: bool | None) -> tuple[float, ...]:
    ends = tuple(map(to_number, text.split(",")))
    if len(ends) != 2 or not (0 if log else -1e300) < ends[0] < ends[1] < 1e300:
        kind = "positive numbers" if log else "numbers"
        raise SettingError(f"zoom-{part}={text!r:.80} must be two {kind}, as low,high")
    return ends
