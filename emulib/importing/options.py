"""What a user can state about their files."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from emulib.data.outputs import as_names
from emulib.errors import SettingError
from emulib.numerics.arrays import Array, ArrayFunction
from emulib.storage.atomic import PathLike

_UNDO: dict[str, ArrayFunction] = {
    "linear": np.asarray,
    "log10": lambda values: 10.0**values,
    "ln": np.exp,
}


def unscaled(values: Array, scale: str | None) -> Array:
    """The quantity itself, from what a file holds."""
    with np.errstate(over="ignore"):
        return _UNDO[scale or "linear"](values)


def _texts(values: Any) -> tuple[str, ...]:
    return tuple(map(str, as_names(values)))


def _text(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


@attrs.frozen(kw_only=True, eq=False)
class Options:
    """The keywords of `import_runs`, which docs/importing.md describes.

    A source is a text or .npy file, `FILE:ARRAY` inside a .npz or HDF5 file, or `:ARRAY` inside the
    file that the option is about.
    """

    # The parameter table
    names: Sequence[str] | None = attrs.field(default=None, converter=_text)
    id: str | None = None
    first_row: int | None = None
    rename: Mapping[str, str] = attrs.field(factory=dict)
    drop: Sequence[str] = attrs.field(default=(), converter=_texts)
    fix: Mapping[str, float] = attrs.field(factory=dict)
    range: Mapping[str, tuple[float, float]] = attrs.field(factory=dict)
    ranges: PathLike | None = attrs.field(default=None, converter=_text)
    exclude: Sequence[str] = attrs.field(default=(), converter=_texts)
    prefix: str = ""

    # The files of results
    name: str = "power"
    axis: str = "k"
    units: str | None = None
    k_units: str | None = None
    scale: str | None = None
    k_scale: str | None = None
    signed: bool = False
    columns: Sequence[str] | None = None
    k: Sequence[float] | PathLike | None = attrs.field(default=None, converter=_text)
    z: Any = attrs.field(default=None, converter=_text)  # numbers, {label: number}, or a source
    row_ids: PathLike | None = attrs.field(default=None, converter=_text)

    # What is done to them
    kmin: float | None = None
    kmax: float | None = None
    factor: float | str | None = None
    shot_noise: float | str | None = None
    average: bool = False
    skip_missing: bool = False

    def __attrs_post_init__(self) -> None:
        for flag, scale in (("--scale", self.scale), ("--k-scale", self.k_scale)):
            if scale is not None and scale not in _UNDO:
                raise SettingError(f"{flag} is one of {', '.join(_UNDO)}, not {scale!r}")
        if not self.limits[0] < self.limits[1]:
            raise SettingError(
                f"--kmin ({self.limits[0]:g}) must be below --kmax ({self.limits[1]:g})"
            )

    @property
    def limits(self) -> tuple[float, float]:
        return (
            -np.inf if self.kmin is None else self.kmin,
            np.inf if self.kmax is None else self.kmax,
        )

    @property
    def log_axis(self) -> bool:
        return self.axis == "k"

    @property
    def is_spectrum(self) -> bool:
        return self.axis == "k" and self.name.split("_")[0] == "power"
