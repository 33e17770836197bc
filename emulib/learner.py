"""The abstract learner: regression on plain arrays."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Self

import attrs
import numpy as np

from emulib.errors import SettingError
from emulib.numerics.arrays import Array, RowFunction
from emulib.parts.part import Part, drop_bypasses, fresh
from emulib.storage.atomic import PathLike


@attrs.define(eq=False)
class Learner(Part, ABC):
    """Learns y from x, both 2-D with a row for each example. A subclass writes `fit` and `predict`.

    Settings are constructor fields; what `fit` learns goes in fields with `init=False`. Both are
    saved. Emulators pass inputs with mean 0 and standard deviation 1, and outputs with mean 0.

    A subclass that overrides `predict` does not inherit its parent's `row_function`, `gradient` or
    `reentrant`, which hold only for the parent's `predict`.
    """

    kind = "learner"
    slow: ClassVar[bool] = False
    """Whether fitting takes so long that an emulator should hold out one fold rather than each in turn."""
    smooth: ClassVar[bool] = True
    """Whether predictions have a gradient. Trees and neighbours give steps."""
    standardises: ClassVar[bool] = False
    """Whether it scales its inputs itself, so that emulators can save that step."""
    reentrant: ClassVar[bool] = False
    """Whether several threads may call `predict` at once, so that a large batch can use several cores."""

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        drop_bypasses(cls, Learner, "predict", ("row_function", "gradient", "reentrant"))

    @abstractmethod
    def fit(self, x: Array, y: Array) -> Self:
        """Learn from x (n, inputs) and y (n, outputs), and return self."""

    @abstractmethod
    def predict(self, x: Array) -> Array:
        """The values at x (n, inputs), shaped (n, outputs)."""

    def row_function(self) -> RowFunction:
        """`predict` as a function of one row of Python floats, giving (outputs,). A subclass may be quicker."""
        return lambda row: self.predict(np.array((row,), float))[0]

    def std(self, x: Array) -> Array | None:
        """The learner's own uncertainty, (n, outputs), if it has one. Emulators calibrate it."""
        return None

    def gradient(self, x: Array) -> Array:
        """dy/dx, (n, inputs, outputs). By default, central differences with a step that suits standardised x."""
        steps = 1e-4 * np.eye(x.shape[1])
        ahead, behind = (
            self.predict((x[:, None] + s).reshape(-1, x.shape[1])) for s in (steps, -steps)
        )
        return (ahead - behind).reshape(*x.shape, -1) / 2e-4

    def fitted_copy(self, x: Array, y: Array) -> Self:
        """A new learner with these settings, fitted and checked. This one is left as it is."""
        learner = fresh(self)
        learner.fit(x, y)
        trial = learner.predict(x[:3])
        if np.shape(trial) != y[:3].shape or not np.isfinite(trial).all():
            raise SettingError(
                f"{type(self).__name__}.predict must return finite numbers shaped {y[:3].shape} "
                f"for {len(x[:3])} rows, and returned "
                f"{np.array2string(np.asarray(trial), threshold=6)}"
            )
        return learner

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write the learner alone to a model file."""
        from emulib.storage.model_file import write_model

        write_model(self, path, overwrite)

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Read a file that `save` wrote. It must hold a learner of this class."""
        from emulib.storage.model_file import read_model

        if not isinstance(learner := read_model(path), cls):
            raise SettingError(f"{path} holds a {type(learner).__name__}, not a {cls.__name__}")
        return learner
