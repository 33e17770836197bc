"""What a user can state about their files."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from emulib.data.outputs import as_names
from emulib.errors import SettingError
from emulib.importing.conventions import Conventions, conventions_of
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
    return tuple(map(str, [values] if isinstance(values, int) else as_names(values)))


def _text(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


@attrs.frozen(kw_only=True, eq=False)
class Options:
    """The keywords of `import_runs`, which are the options of `emulib import`.

    A source is a file, `FILE:ARRAY` inside an archive, or `:ARRAY` inside the file that the option
    is about.

    Parameters
    ----------
    names : list of str, or a source
        Names for all the table's columns, in place of its header.
    id : str
        The column that names the runs.
    first_row : int
        Call each run by the number of its row, from this one.
    rename : dict of str to str
        New names for columns, by their old ones.
    drop : list of str
        Columns to leave out, by their names in the file.
    fix : dict of str to float or str
        What the suite holds fixed. For a column, only the rows with that value are kept.
    range : dict of str to (float, float)
        The design's box; by default, the span of the runs.
    ranges : source
        The same, as a row of low and high for each parameter.
    log, integer, choice : list of str
        Parameters that are learned in their logarithm, take only whole numbers, or are words.
    exclude : list of str
        Runs to leave out.
    prefix : str
        Put before each run's name in the dataset.
    name, axis : str
        What to call the output and its axis. Only an axis `k` is logarithmic.
    units, k_units : str
        The files' units of the output and of the axis, unless they state them.
    scale, k_scale : {"linear", "log10", "ln"}
        What the files hold of each.
    signed : bool
        Whether the values may be zero or negative.
    columns : list of str
        What each column of a run's file is: the axis, the output, "z", "error" (one sigma), or "-".
    skip_lines : int
        How many lines at the top of each text file of results to pass over.
    k : list of float, a source, or "header"
        The nodes, for files that hold only values.
    z : list of float, dict of str to float, or a source
        The redshifts to take, those that the labels in `{z}` stand for, or those of a matrix.
    row_ids : source
        The names of a matrix's rows.
    kmin, kmax : float
        Where to cut the axis, in the files' units.
    factor, shot_noise : float or str
        Each value becomes `factor * value - shot_noise`, in the files' units. Each is a number, a
        column of the table, or a pattern of files that hold one number.
    average : bool
        Whether to replace runs with the same parameters by their mean.
    skip_missing : bool
        Whether to leave out the runs that lack results.
    """

    # The parameter table
    names: Sequence[str] | None = attrs.field(default=None, converter=_text)
    id: str | None = None
    first_row: int | None = None
    rename: Mapping[str, str] = attrs.field(factory=dict)
    drop: Sequence[str] = attrs.field(default=(), converter=_texts)
    fix: Mapping[str, float | str] = attrs.field(factory=dict)
    range: Mapping[str, tuple[float, float]] = attrs.field(factory=dict)
    ranges: PathLike | None = attrs.field(default=None, converter=_text)
    log: Sequence[str] = attrs.field(default=(), converter=_texts)
    integer: Sequence[str] = attrs.field(default=(), converter=_texts)
    choice: Sequence[str] = attrs.field(default=(), converter=_texts)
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
    skip_lines: int | None = None
    k: Sequence[float] | PathLike | None = attrs.field(default=None, converter=_text)
    z: Any = attrs.field(default=None, converter=_text)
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
        for name in ("signed", "average", "skip_missing"):
            if getattr(self, name) not in (False, True):
                raise SettingError(f"{name} is True or False, not {getattr(self, name)!r}")
        low, high = self.limits
        if not low < high:
            raise SettingError(f"--kmin ({low:g}) must be below --kmax ({high:g})")
        if self.skip_lines is not None and self.skip_lines < 0:
            raise SettingError(f"--skip-lines is 0 or more, not {self.skip_lines}")
        kinds = [*set(self.log), *set(self.integer), *set(self.choice)]
        for name in kinds:
            if kinds.count(name) > 1:
                raise SettingError(f"{name} can be only one of --log, --integer and --choice")

    @property
    def limits(self) -> tuple[float, float]:
        """`kmin` and `kmax`, infinite where they are not given."""
        return (
            -np.inf if self.kmin is None else self.kmin,
            np.inf if self.kmax is None else self.kmax,
        )

    @property
    def log_axis(self) -> bool:
        """Whether the axis is logarithmic."""
        return self.axis == "k"

    @property
    def conventions(self) -> Conventions:
        """What is known of such an output."""
        return conventions_of(self.name, self.axis)
