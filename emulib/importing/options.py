"""What a user can state about their files."""

import functools
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import attrs
import numpy as np

from emulib.arrays import ArrayFunction
from emulib.data.arguments import check_flag
from emulib.data.outputs import as_names
from emulib.errors import SettingError
from emulib.importing.cells import as_name, split_units
from emulib.importing.conventions import Conventions, conventions_of
from emulib.importing.identifiers import identifier
from emulib.parts.settings import whole_number
from emulib.storage.atomic import PathLike

SCALES: dict[str, ArrayFunction] = {
    "linear": np.asarray,
    "log10": lambda values: 10.0**values,
    "ln": np.exp,
}
"""The quantity itself, from what a file holds."""


def _fixed(values: Mapping[str, Any]) -> dict[str, float | str]:
    """The values of `fix`: numbers, or words that can't be a slip for one."""
    fixed: dict[str, float | str] = {}
    for name, value in values.items():
        try:
            fixed[name] = float(value)
        except (TypeError, ValueError):
            if not (isinstance(value, str) and value[:1].isalpha()):
                raise SettingError(f"--fix {name} is one number or a word, not {value!r}") from None
            fixed[name] = value
    return fixed


def _texts(values: Any) -> tuple[str, ...]:
    return tuple(map(str, [values] if isinstance(values, int) else as_names(values)))


def _text(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


@attrs.frozen(kw_only=True, eq=False)
class Options:
    """The keywords of `import_runs`, which are the options of `emulib import`.

    A source is a file, `FILE:ARRAY` inside an archive, or `:ARRAY` inside the file that the option
    is about. `FILE:1` is the first column of a text file.

    Parameters
    ----------
    outputs : list of str
        The columns that are results, where `*` stands for any text. By default, all of those in a
        second table. They name the columns of one that has no header.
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
    log : list of str
        Parameters and outputs that are learned in their logarithm, as a power spectrum always is.
    no_log : list of str
        Outputs that are learned as they are. For the others, training may choose a transform.
    integer, choice : list of str
        Parameters that take only whole numbers, or are words.
    exclude : list of str
        Runs to leave out.
    prefix : str
        Put before each run's name in the dataset.
    name, axis : str
        What to call the output and its axis. Only an axis `k` is logarithmic. In a long table,
        `axis` is the column of nodes; beside `k`, a column `z` is an axis too.
    units, k_units : str
        The files' units of the output and of the axis, unless they state them. Along an axis `k`,
        one of the two must.
    scale, k_scale : {"linear", "log10", "ln"}
        What the files hold of each.
    signed : bool
        Whether a spectrum may be zero or negative, and is not interpolated in its logarithm.
    columns : list of str
        What each column of a run's file is: the axis, the output, "z", "error" (one sigma), or "-".
    skip_lines : int
        How many lines at the top of each text file of results to pass over.
    k : list of float, a source, or "header"
        The nodes, for files that hold only values. "header" is a matrix's first row, or the first
        column of one that has a column for each run.
    z : list of float, dict of str to float, or a source
        The redshifts to take, those that the labels in `{z}` stand for, or those of a matrix.
    row_ids : source
        The names of a matrix's runs. In text, an extra first column holds them.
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
    outputs: Sequence[str] = attrs.field(default=(), converter=_texts)
    names: Sequence[str] | None = attrs.field(default=None, converter=_text)
    id: str | None = None
    first_row: int | None = None
    rename: Mapping[str, str] = attrs.field(factory=dict)
    drop: Sequence[str] = attrs.field(default=(), converter=_texts)
    fix: Mapping[str, float | str] = attrs.field(factory=dict, converter=_fixed)
    range: Mapping[str, tuple[float, float]] = attrs.field(factory=dict)
    ranges: PathLike | None = attrs.field(default=None, converter=_text)
    log: Sequence[str] = attrs.field(default=(), converter=_texts)
    no_log: Sequence[str] = attrs.field(default=(), converter=_texts)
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
    signed: bool = attrs.field(default=False, validator=check_flag)
    columns: Sequence[str] | None = None
    skip_lines: int | None = attrs.field(
        default=None, validator=attrs.validators.optional(whole_number(0))
    )
    k: Sequence[float] | PathLike | None = attrs.field(default=None, converter=_text)
    z: Any = attrs.field(default=None, converter=_text)
    row_ids: PathLike | None = attrs.field(default=None, converter=_text)

    # What is done to them
    kmin: float | None = None
    kmax: float | None = None
    factor: float | str | None = None
    shot_noise: float | str | None = None
    average: bool = attrs.field(default=False, validator=check_flag)
    skip_missing: bool = attrs.field(default=False, validator=check_flag)

    def __attrs_post_init__(self) -> None:
        for flag, scale in (("--scale", self.scale), ("--k-scale", self.k_scale)):
            if scale is not None and scale not in SCALES:
                raise SettingError(f"{flag} is one of {', '.join(SCALES)}, not {scale!r}")
        if self.id is not None and self.first_row is not None:
            raise SettingError("--id and --first-row both say what the runs are called; give one")
        if self.columns is not None and self.k is not None:
            raise SettingError(
                f"--columns describes files with a column of {self.axis}, and --k files without; "
                "give one"
            )
        low, high = self.limits
        if not low < high:
            raise SettingError(f"--kmin ({low:g}) must be below --kmax ({high:g})")
        kinds = [*set(self.log), *set(self.no_log), *set(self.integer), *set(self.choice)]
        for name in (name for name in kinds if kinds.count(name) > 1):
            raise SettingError(f"{name} can be only one of --log, --no-log, --integer, --choice")

    def states(self, name: str) -> bool:
        """Whether an option has been given."""
        value, default = getattr(self, name), attrs.fields_dict(Options)[name].default
        return value is not default and not (isinstance(value, str) and value == default)

    def new_names(self, columns: Iterable[str]) -> dict[str, str]:
        """What each column that is not dropped will be called."""
        rename = {split_units(old)[0]: new for old, new in self.rename.items()}
        drop = [split_units(old)[0] for old in self.drop]
        return {old: rename.get(old, as_name(old)) for old in columns if old not in drop}

    def for_output(self, text: str) -> Self:
        """The options for the files in whose names `{output}` stands for `text`, if for any."""
        own: dict[str, Any] = {"name": f"{self.name}_{text}" if self.states("name") else text}
        if isinstance(self.k, str) and "{output}" in self.k:
            own |= {"k": self.k.replace("{output}", text), "axis": f"{self.axis}_{text}"}
        return attrs.evolve(self, **own) if text else self

    def log_of(self, name: str) -> bool | None:
        """Whether an output is to be learned in its logarithm, or None if that is not stated."""
        return name in self.log if name in (*self.log, *self.no_log) else None

    @functools.cached_property
    def excluded(self) -> set[str]:
        """The identifiers in `exclude`."""
        return set(map(identifier, self.exclude))

    @property
    def parameters(self) -> set[str]:
        """The names that some option shows to be parameters."""
        return {*self.fix, *self.range, *self.log, *self.integer, *self.choice}

    @property
    def positive(self) -> bool:
        """Whether the curves are learned in their logarithm: if so stated, or as spectra."""
        return self.name in self.log or (bool(self.conventions.units) and not self.signed)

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
