"""One prediction from a loaded model, so that parts that don't fit together are refused now and not in a chain."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from emulib.data.outputs import shared_axes
from emulib.errors import ModelFileError

if TYPE_CHECKING:
    pass

_MOST_NODES = 32


def try_card(card: Any) -> None:
    if getattr(card, "name", None) != "card":
        raise ModelFileError("it has no model card")
    str(card)


def try_model(model: Any) -> None:
    """Use every output and its error bars at one point. A short axis may have a learner for each node."""
    if getattr(model, "kind", None) != "emulator":
        raise ModelFileError(f"it holds a {type(model).__name__}, not an emulator")
    if not model.outputs:
        raise ModelFileError("it has no outputs")
    if model.card is not None:
        try_card(model.card)
    point = (model.space.low + model.space.high)[None] / 2
    if model.training_points is not None:
        if model.training_points.shape != (*model.training_groups.shape, len(model.space)):
            raise ModelFileError("its training runs don't have its parameters")
        point = model.training_points[[0]]
    nodes = {
        name: axis.values[[0, -1]] if len(axis) > _MOST_NODES else axis.values
        for name, axis in shared_axes(model.outputs).items()
    }
    for output in model.outputs:
        axes = {name: nodes[name] for name in output.dims}
        with np.errstate(all="ignore"):
            found = [model.function(output, axes)(point)]
            if output.name in model.error_bars:
                found.append(
                    model.error_bars[output.name].sigma(model.space.to_unit(point), None, axes)
                )
        if any(
            values.shape != (1, *map(len, axes.values())) or not np.isfinite(values).all()
            for values in found
        ):
            raise ModelFileError(
                f"it does not give finite numbers of the right shape for {output.name}; train it "
                "again"
            )
