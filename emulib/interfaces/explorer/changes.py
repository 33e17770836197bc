"""What each control and button does to a view. A change that is refused raises an error."""

from attrs import evolve

from emulib.data.outputs import Output
from emulib.errors import SettingError
from emulib.interfaces.explorer.cosmologies import NAMED
from emulib.interfaces.explorer.curves import are_alike, are_comparable
from emulib.interfaces.explorer.models import Model, Models
from emulib.interfaces.explorer.view import Prediction, View


def changed(view: View, models: Models, action: str, name: str, text: str) -> View:
    """The view after an action. `name` is that of a parameter, and `text` the new value."""
    shown = view.shown
    match action:
        case "open":
            return view
        case "slide" | "type":
            new = shown.with_values({name: text})
            return evolve(view, shown=new if action == "slide" or shown.outside else new.checked())
        case "hold" if text in shown.model.controls:
            return evolve(view, shown=shown.holding([text]))
        case "cosmology" if text in NAMED and shown.model.is_spectrum:
            return evolve(view, shown=_at_cosmology(shown, text))
        case "show-model" | "show-output" | "ref-model" | "ref-output":
            return _chosen(view, models, action, text)
        case "ref-follows" | "pin":
            return evolve(
                view, pinned=evolve(view, follows=True).reference.checked(), follows=text == "true"
            )
        case "back":
            new = _restored(view.reference, shown.model, shown.output).holding(shown.values)
            return evolve(view, shown=evolve(new, kept=shown.kept))
    raise SettingError(f"the page can't do {action!r:.40} with {text!r:.80}; reload it")


def _at_cosmology(shown: Prediction, cosmology: str) -> Prediction:
    """At a named cosmology, in the spellings that were held. Feedback and redshift stay."""
    known = NAMED[cosmology]
    new = shown.with_values({name: known[name] for name in shown.model.start if name in known})
    kept = {name: known.get(name, value) for name, value in shown.kept.items()}
    return evolve(new.checked().holding(shown.values), kept=kept)


def _restored(old: Prediction, model: Model, output: Output) -> Prediction:
    """Moved to a model, with the values and spellings that were kept for it."""
    return old.moved_to(model, output, restore=True).checked().holding(old.kept)


def _chosen(view: View, models: Models, menu: str, text: str) -> View:
    """After a choice of model or output. Earlier ones that it rules out are kept for later.

    A new reference follows the controls. An old one stays if it fits the new panel, and else takes
    the new output, and if need be the new model.
    """
    shown, old, is_reference = view.shown, view.pinned, menu.startswith("ref-")
    wanted = {name: shown.kept.get(name, now) for name, now in view.menus.items()} | {menu: text}
    if menu == "ref-output":
        wanted["ref-model"] = old.model.name
    model, other = models[wanted["show-model"]], models[wanted["ref-model"]]
    if not is_reference:
        shown = _restored(shown, model, model.output_or_first(wanted["show-output"]))
    fits = are_comparable if is_reference else are_alike
    theirs = [other.outputs.get(name) for name in (wanted["ref-output"], shown.output.name)]
    other, output = next(
        ((other, output) for output in theirs if output and fits(shown.output, output)),
        (other, other.output_or_first("")) if is_reference else (model, shown.output),
    )
    reference = (shown if is_reference or view.follows else old).moved_to(other, output)
    may_leave = view.follows and not is_reference
    new = View(shown, reference if may_leave else reference.checked(), is_reference or view.follows)
    wanted |= {menu: new.menus[menu]}
    kept = {n: v for n, v in (shown.kept | wanted).items() if new.menus.get(n) != v}
    return evolve(new, shown=evolve(shown, kept=kept))
