"""The models that a server offers. An address can name these, and no other."""

import copy
from functools import cached_property

from emulib.cosmology import MatterPower
from emulib.emulator import Emulator
from emulib.errors import RegistryError
from emulib.interfaces.explorer.controls import Control, Value, controls_of
from emulib.interfaces.explorer.curves import plottable, starting_point
from emulib.storage.registry import is_shipped, list_models, load, locate


class Offer:
    """A model under its name in the page. `source` is what `load` takes for it, if anything."""

    def __init__(self, name: str, model: Emulator, source: str | None) -> None:
        self.name, self.model, self.source = name, copy.copy(model), source
        self.model.label = name
        self.is_spectrum = isinstance(model, MatterPower)
        self.outputs = {output.name: output for output in plottable(model)}

    @cached_property
    def controls(self) -> dict[str, Control]:
        return controls_of(self.model)

    @cached_property
    def start(self) -> dict[str, Value]:
        """The first value of each of the model's own parameters, and of each axis not drawn."""
        point = starting_point(self.model)
        values = {name: self.controls[name].stated(value) for name, value in point.items()}
        for output in self.outputs.values():
            for name in output.dims[:-1]:
                values[name] = self.controls[name].read(repr(self.controls[name].low))
        return values


class Offers:
    """The model that was given and, beside a spectrum, the shipped ones, loaded when asked for."""

    def __init__(self, model: Emulator, source: str | None = None) -> None:
        name = model.label.replace("'", "").rstrip(",")
        if source is not None:
            path = locate(source)
            name = f"{path.parent.name}@{path.stem}"
            if name in list_models() and locate(name) == path:
                source = name
            else:
                name, source = path.name, str(path.absolute())
        self.first = Offer(name, model, source)
        self._loaded = {name: self.first}
        shipped = [own for own in list_models() if is_shipped(own.partition("@")[0])]
        self.names = list(dict.fromkeys([name, *(shipped if self.first.is_spectrum else ())]))

    def __getitem__(self, name: str) -> Offer:
        if name not in self.names:
            versions = [own for own in self.names if own.partition("@")[0] == name]
            if not versions:
                offered = ", ".join(self.names)
                raise RegistryError(f"the model {name!r:.80} is not offered here; take {offered}")
            name = max(versions, key=lambda own: (len(own), own))
        if name not in self._loaded:
            self._loaded[name] = Offer(name, load(name), name)
        return self._loaded[name]
