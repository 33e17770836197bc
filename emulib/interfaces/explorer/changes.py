"""What each control and button does to a view. A change that is refused raises an error."""

from attrs import evolve

from emulib.data.outputs import Output
from emulib.errors import SettingError
from emulib.interfaces.explorer.address import output_of
from emulib.interfaces.explorer.cosmologies import NAMED
from emulib.interfaces.explorer.offers import Offer, Offers
from emulib.interfaces.explorer.view import Side, View, are_alike


def changed(view: View, offers: Offers, action: str, name: str, text: str) -> View:
    """The view after an action. `name` is that of a parameter, and `text` the new value."""
    shown, reference = view.shown, view.reference
    match action:
        case "open":
            return view
        case "slide":
            return evolve(view, shown=shown.with_texts({name: text}))
        case "type":
            side = shown.with_texts({name: text})
            return evolve(view, shown=side if shown.outside else side.checked())
        case "hold" if text in shown.offer.controls:
            return evolve(view, shown=shown.holding([text]))
        case "cosmology" if text in NAMED and shown.offer.is_spectrum:
            return evolve(view, shown=_named(shown, text))
        case "show-model":
            offer = offers[text]
            return _showing(view, shown.moved_to(offer, _nearest(offer, shown.output)).checked())
        case "show-output":
            return _showing(view, evolve(shown, output=output_of(shown.offer, text)))
        case "ref-model":
            return _against(view, offers[text], _nearest(offers[text], reference.output))
        case "ref-output":
            return _against(view, reference.offer, output_of(reference.offer, text))
        case "ref-follows" if text == "true":
            return evolve(view, follows=True)
        case "ref-follows":
            return evolve(view, reference=view.checked().compared, follows=False)
        case "pin":
            return evolve(view, reference=shown.checked(), follows=False)
        case "back":
            return evolve(view, shown=view.compared.moved_to(shown.offer, shown.output).checked())
    raise SettingError(f"the page can't do {action!r:.40} with {text!r:.80}; reload it")


def _named(side: Side, cosmology: str) -> Side:
    """At a named cosmology, in the spellings that were held. Feedback and redshift stay."""
    offer, known = side.offer, NAMED[cosmology]
    values = {
        name: offer.controls[name].stated(known[name]) if name in known else side.values[name]
        for name in offer.start
    }
    return evolve(side, values=values).checked().holding(list(side.values))


def _nearest(offer: Offer, output: Output) -> Output:
    return offer.outputs.get(output.name) or next(iter(offer.outputs.values()))


def _showing(view: View, side: Side) -> View:
    """The reference stays if it fits the new panel, and else takes the new output too."""
    reference = view.reference
    if not are_alike(side.output, reference.output):
        own = reference.offer.outputs.get(side.output.name)
        if own and are_alike(side.output, own):
            reference = evolve(reference, output=own).checked()
        else:
            reference = reference.moved_to(side.offer, side.output).checked()
    return View(side, reference, view.follows)


def _against(view: View, offer: Offer, output: Output) -> View:
    return View(view.shown, view.shown.moved_to(offer, output).checked(), follows=True)
