"""The abstract learner: regression on plain arrays."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple, Self

import attrs
import numpy as np

from emulib.arrays import Array, numbers
from emulib.errors import DatasetError, SettingError
from emulib.jit.dual import Dual, jacobian
from emulib.jit.formulas import call_differentiably, call_method, formula
from emulib.parts.part import P, Part, fresh
from emulib.storage.atomic import PathLike
from emulib.storage.model_file import read_model, write_model

_STEP = 1e-4
"""For central differences, in standard deviations of an input."""


class PilotFit(NamedTuple):
    """The `errors` (m, outputs) of a quick fit at some `rows`, each predicted without itself.

    For a single output, `cost` may give -ln(the probability density of one value), up to a
    constant.
    """

    rows: Array
    errors: Array
    cost: float | None = None


@attrs.define(eq=False)
class Learner(Part, ABC):
    """Learns y from x, both with a row for each example. A subclass writes `fit` and `predict`.

    Settings are constructor fields, and what `fit` learns goes in fields with `init=False`. Both
    are saved. Emulators pass inputs with mean 0 and standard deviation 1, and outputs with mean 0.

    Examples
    --------
    >>> @attrs.define
    ... class Linear(emulib.Learner):
    ...     name = "linear"
    ...     weights: np.ndarray = attrs.field(init=False)
    ...
    ...     def fit(self, x, y):
    ...         self.weights = np.linalg.lstsq(x, y)[0]
    ...         return self
    ...
    ...     @emulib.formula
    ...     def predict(self, x):
    ...         return x @ self.weights
    """

    kind = "learner"
    slow: ClassVar[bool] = False
    """Whether fitting takes so long that an emulator should hold out one fold, and not each."""
    smooth: ClassVar[bool] = True
    """Whether predictions have a gradient. Trees and neighbours give steps."""
    standardises: ClassVar[bool] = False
    """Whether it scales its inputs itself, and so gets them raw."""

    @abstractmethod
    def fit(self, x: Array, y: Array) -> Self:
        """Learn from examples, and return self.

        Parameters
        ----------
        x : (n, inputs) array
        y : (n, outputs) array
        """

    @abstractmethod
    def predict(self, x: Array) -> Array:
        """The learned function.

        Parameters
        ----------
        x : (n, inputs) array

        Returns
        -------
        (n, outputs) array
        """

    @formula
    def std(self, x: Array) -> Array | None:
        """The learner's own uncertainty, if it has one. Emulators calibrate it.

        Parameters
        ----------
        x : (n, inputs) array

        Returns
        -------
        (n, outputs) array, or None
        """
        return None

    def gradient(self, x: Array) -> Array:
        """dy/dx: exact where `predict` is an `emulib.formula`, and else by central differences.

        Parameters
        ----------
        x : (n, inputs) array

        Returns
        -------
        (n, inputs, outputs) array
        """
        return jacobian(lambda dual: call_differentiably(self, self.predict, _STEP, dual), x)

    def pilot_fit(self, x: Array, y: Array, noise: Array | None = None) -> PilotFit | None:
        """How well it would learn these examples, if it can tell quickly. It stays as it is.

        `ReducedBasis` chooses by this how to transform an output, and how to weigh its nodes.
        """
        return None

    def choices(self, inputs: Sequence[str]) -> str:
        """What `fit` chose from the data, in words for the card. `inputs` names x's columns."""
        return ""

    @property
    def takes_noise(self) -> bool:
        """Whether `fit` has an argument `noise`, for the known standard deviation of each y."""
        return "noise" in inspect.signature(self.fit).parameters

    def fitted_copy(self, x: Array, y: Array, noise: Array | None = None) -> Self:
        """A new learner with these settings, fitted as by `fit`, and checked."""
        learner = fresh(self)
        learner.fit(x, y, **({"noise": noise} if noise is not None and self.takes_noise else {}))
        first = learner.predict(x[:3])
        if np.shape(first) != y[:3].shape or not np.isfinite(first).all():
            shown = np.array2string(np.asarray(first), threshold=6)
            raise SettingError(
                f"{type(self).__name__}.predict must return finite numbers shaped {y[:3].shape} "
                f"for {len(x[:3])} rows, and returned {shown}"
            )
        return learner

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write the learner alone to a model file.

        Parameters
        ----------
        path : path
        overwrite : bool
            Whether to replace a file that is there.
        """
        write_model(self, path, overwrite)

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Read a file that `save` wrote. It must hold a learner of this class."""
        return read_instance(cls, path)


def read_instance(cls: type[P], path: PathLike) -> P:
    """The part in a model file, which must be of this class."""
    stored = read_model(path)
    if not isinstance(stored, cls):
        raise SettingError(f"{path} holds a {type(stored).__name__}, not a {cls.__name__}")
    return stored


def checked_examples(x: Any, y: Any) -> tuple[Array, Array]:
    """The arguments of a learner's `fit` as arrays of floats, each with a row for each example."""
    x, y = numbers("x", x), numbers("y", y)
    if x.ndim != 2 or y.ndim != 2 or len(x) != len(y) or not y.size:
        raise DatasetError(
            f"a learner takes x as (rows, inputs) and y as (rows, outputs), not {x.shape} and "
            f"{y.shape}; for a flat y, pass y[:, None], or use emulib.Regressor().fit(x, y)"
        )
    return x, y


def has_own_gradient(learner: Learner) -> bool:
    """Whether a subclass wrote `gradient`, and wrote it for the `predict` that is in use."""
    for cls in type(learner).__mro__:
        if "gradient" in vars(cls) or "predict" in vars(cls):
            return "gradient" in vars(cls) and cls is not Learner
    return False


def predictions(learner: Learner, x: Any, scales: Any = 1.0) -> Any:
    """`learner.predict(x)` for any kind of array. `scales` are the inputs' standard deviations."""
    if not (isinstance(x, Dual) and has_own_gradient(learner)):
        return call_differentiably(learner, learner.predict, _STEP * scales, x)
    values, gradient = (
        call_method(learner, f, x.value) for f in (learner.predict, learner.gradient)
    )
    return x.like(values, (x.tangents[:, :, None] @ gradient)[:, :, 0])


def deviations(learner: Learner, x: Any) -> Any:
    """`learner.std(x)` for any kind of array. A `Consensus` needs its derivatives."""
    if isinstance(x, Dual) and call_method(learner, learner.std, x.value) is None:
        return None
    return call_differentiably(learner, learner.std, _STEP, x)
