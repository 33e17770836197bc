"""The models that a server offers. An address can name these, and no other."""

import copy
from functools import cache

from emulib.cosmology import MatterPower
from emulib.data.outputs import Output
from emulib.emulator import Emulator
from emulib.errors import RegistryError, UnsupportedError
from emulib.interfaces.explorer.controls import Value, controls_of, starting_point
from emulib.registry import is_shipped, list_models, load, locate
from emulib.text import shown


class Model:
    """An emulator under its name in the page, with its curves, controls and starting values.

    `source` is what `load` takes for it, if anything.
    """

    def __init__(self, name: str, emulator: Emulator, source: str | None) -> None:
        emulator.check_fitted()
        self.name, self.emulator, self.source = name, copy.copy(emulator), source
        self.emulator.label = name
        self.outputs = {o.name: o for o in emulator.outputs if o.axes and len(o.axes[-1]) > 1}
        if not self.outputs:
            raise UnsupportedError(
                f"there is nothing to explore: no output of {name} runs along an axis"
            )
        self.is_spectrum = isinstance(emulator, MatterPower)
        self.axes = {a.name: a for output in self.outputs.values() for a in output.axes[:-1]}
        self.controls = controls_of(self.emulator, list(self.axes.values()))
        self.units = {output.name: output.units for output in emulator.outputs}
        self.units |= {**emulator.space.units, **{n: c.units for n, c in self.controls.items()}}
        self.start = {
            name: self.controls[name].parse(value)
            for name, (value,) in emulator.space.stated(starting_point(emulator)).items()
        } | {name: self.controls[name].parse(repr(self.controls[name].low)) for name in self.axes}

    def output(self, name: str) -> Output:
        """The output that a user named."""
        if name not in self.outputs:
            raise UnsupportedError(
                f"{self.name} has no curve {name!r:.80}; it has {', '.join(self.outputs)}"
            )
        return self.outputs[name]

    def output_or_first(self, name: str) -> Output:
        """The output of this name, or else the first."""
        return self.outputs.get(name) or next(iter(self.outputs.values()))

    def listed(self, values: dict[str, Value]) -> str:
        """Values with their units, as "mnu = 0.06 eV, z = 0"."""
        units = {name: f" {unit}" for name, unit in self.units.items() if unit not in ("", "1")}
        return ", ".join(f"{n} = {shown(v, 6)}{units.get(n, '')}" for n, v in values.items())


class Models:
    """The model that was given and, beside a spectrum, the shipped ones, loaded when asked for."""

    def __init__(self, emulator: Emulator, source: str | None = None) -> None:
        name = emulator.label.replace("'", "").rstrip(",")
        if source is not None:
            path = locate(source)
            name = source = f"{path.parent.name}@{path.stem}"
            if name not in list_models() or locate(name) != path:
                name, source = path.name, str(path.absolute())
        self.first = Model(name, emulator, source)
        self._load = cache(lambda name: Model(name, load(name), name))
        shipped = [own for own in list_models() if is_shipped(own.partition("@")[0])]
        self.names = list(dict.fromkeys([name, *(shipped if self.first.is_spectrum else ())]))

    def __getitem__(self, name: str) -> Model:
        """A name without a version means the latest."""
        found = [own for own in self.names if name in (own, own.partition("@")[0])]
        if not found:
            raise RegistryError(
                f"the model {name!r:.80} is not offered here; take {', '.join(self.names)}"
            )
        name = max(found, key=lambda own: (len(own), own))
        return self.first if name == self.first.name else self._load(name)
