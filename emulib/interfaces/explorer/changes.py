"""What each control and button does to a view. A change that is refused raises an error."""

from attrs import evolve

from emulib.data.outputs import Output
from emulib.errors import SettingError
from emulib.interfaces.explorer.cosmologies import NAMED
from emulib.interfaces.explorer.curves import are_alike
from emulib.interfaces.explorer.models import Model, Models
from emulib.interfaces.explorer.view import Prediction, View

_OUTPUT = "show-output"
"""The key under which an output's name is kept, beside the values, while a model lacks it."""


def changed(view: View, models: Models, action: str, name: str, text: str) -> View:
    """The view after an action. `name` is that of a parameter, and `text` the new value."""
    shown, reference = view.shown, view.pinned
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
        case "show-model":
            wanted = shown.kept.get(_OUTPUT, shown.output.name)
            new = _restored(shown, models[text], models[text].output_or_first(wanted))
            return _showing(view, new, wanted)
        case "show-output":
            return _showing(view, evolve(shown, output=shown.model.output(text)), text)
        case "ref-model":
            return _against(
                shown, models[text], models[text].output_or_first(reference.output.name)
            )
        case "ref-output":
            return _against(shown, reference.model, reference.model.output(text))
        case "ref-follows" | "pin":
            return evolve(
                _against(shown, reference.model, reference.output), follows=text == "true"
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


def _showing(view: View, shown: Prediction, wanted_output: str) -> View:
    """The reference stays if it fits the new panel, and else takes the new output too."""
    old = view.pinned
    model, output = next(
        (model, output)
        for model, output in (
            (old.model, old.output),
            (old.model, old.model.output_or_first(shown.output.name)),
            (shown.model, shown.output),
        )
        if are_alike(shown.output, output) and output.name in (old.output.name, shown.output.name)
    )
    kept = {
        name: value
        for name, value in (shown.kept | {_OUTPUT: wanted_output}).items()
        if (name, value) != (_OUTPUT, shown.output.name)
    }
    reference = (
        Prediction(model, output, model.start)
        if view.follows
        else old.moved_to(model, output).checked()
    )
    return View(evolve(shown, kept=kept), reference, view.follows)


def _against(shown: Prediction, model: Model, output: Output) -> View:
    """A comparison with a model's output at the same values."""
    return View(shown, shown.moved_to(model, output).checked(), follows=True)
