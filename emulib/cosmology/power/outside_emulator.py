"""What the simulators that wrap another group's N-body emulator share."""

from importlib import import_module
from types import ModuleType
from typing import Any, ClassVar

import attrs
import numpy as np

from emulib.cosmology.power.simulator import SpectrumSimulator
from emulib.data.space import ParameterSpace
from emulib.errors import BackendError, SettingError


@attrs.frozen
class OutsideEmulator(SpectrumSimulator):
    """Gives P in (Mpc/h)^3 at `k` in h/Mpc, the units in which such emulators end.

    The packages answer anywhere without a word, so what lies outside their `BOX` is refused here.
    """

    general = True
    BOX: ClassVar[ParameterSpace]
    K_RANGE: ClassVar[tuple[float, float]]
    LAST_Z: ClassVar[float]
    AMPLITUDES: ClassVar[tuple[str, str]]
    """The spellings of the amplitude that it takes."""
    k_units = "h/Mpc"
    k_grid = (0.01, 10, 121)

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        self.check_held(self.BOX.fixed, self.name)
        self.check_grid(*self.K_RANGE, self.LAST_Z)
        if not any(name in self.space for name in self.AMPLITUDES):
            raise SettingError(f"{self.name} needs the amplitude as {' or '.join(self.AMPLITUDES)}")

    @property
    def amplitude(self) -> None:
        """It gives no second amplitude."""
        return None

    def in_box(self, cosmology: Any) -> list[float]:
        """The checked values of the box's parameters, in its order."""
        point = np.array([[cosmology[name] for name in self.BOX.names]])
        return self.BOX.check(point, f"the range of {self.name}")[0].tolist()


def outside_package(name: str) -> ModuleType:
    """Import an emulator's package, or say how to install it."""
    try:
        return import_module(name)
    except ImportError as error:
        raise BackendError(
            f"{name} is needed here and can't be imported ({error}); install it with "
            f"`pip install torch {name}`"
        ) from error
