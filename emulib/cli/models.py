"""`emulib list` and `emulib info`."""

from emulib import registry
from emulib.cli.shell import ModelName, say, say_table
from emulib.errors import EmulibError
from emulib.validation.card import Card, part_covered
from emulib.validation.result import percent


def list_models() -> None:
    """List the shipped models and your own."""
    rows = []
    for reference in registry.list_models():
        owner = "shipped" if registry.is_shipped(reference.partition("@")[0]) else "yours"
        try:
            card = registry.load_card(reference)
        except EmulibError:
            rows.append([reference, owner, "", "", "can't be read; `emulib info` says why"])
            continue
        rows.append([reference, owner, str(card.runs), _rms(card), " ".join(card.space.names)])
    say_table(["model", "from", "runs", "rms error", "parameters"], rows)


def _rms(card: Card) -> str:
    """The error of the first output, with what limits it."""
    if not card.errors:
        return "not measured"
    name, figures = next(iter(card.errors.items()))
    if name in card.unpredicted():
        return "predicts nothing"
    part = part_covered(card.checks[0])
    return percent(figures["rms"]) + (f", in {part}" if part else "")


def info(model: ModelName) -> None:
    """Show a model's card: its source, domain, assumptions and measured error."""
    say(str(registry.load_card(model)))
