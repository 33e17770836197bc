"""What kind of parameter a column of numbers or of text is, in a dataset or an imported table."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal, TypeAlias

import numpy as np

from emulib.arrays import Array, slack
from emulib.data.ranges import Choice, Range, as_range
from emulib.data.space import Constraint, ParameterSpace
from emulib.errors import DatasetError, listed

Kind: TypeAlias = Literal["log", "integer", "choice"]
Extent: TypeAlias = Range | float | str
"""A parameter's range, or the one value at which it is fixed."""

_FEW_WORDS = 4


def extent_of(name: str, column: Array, kind: Kind | None = None, stated: Any = None) -> Extent:
    """The one value of a column; or, if it varies, its `stated` range or else its span."""
    if column.dtype.kind == "U":
        words = np.unique(column).tolist()
        return words[0] if len(words) == 1 else stated or Choice(words)
    low, high = float(column.min()), float(column.max())
    if high <= slack(low, low)[1]:
        return low
    ends = as_range(name, (low, high) if stated is None else stated)
    if kind == "log" and ends[0] <= 0:
        raise DatasetError(f"{name} reaches {ends[0]:.6g}, but a log parameter must be positive")
    return as_range(name, {kind: tuple(ends)}) if kind else ends


def space_of(
    extents: Mapping[str, Extent], constraints: Iterable[Constraint] = ()
) -> ParameterSpace:
    """The space in which parameters have these ranges and fixed values."""
    fixed = {name: value for name, value in extents.items() if isinstance(value, str | float)}
    return ParameterSpace({n: e for n, e in extents.items() if n not in fixed}, constraints, fixed)


def text_names_runs(name: str, words: Array, cases: Array) -> bool:
    """Whether a column of text only names the runs. If not, it is a choice, or one fixed word.

    Parameters
    ----------
    name : str
        The column's name, for messages.
    words : array of str, shape (n,)
        Its cells.
    cases : array, shape (n,) or (n, d)
        What else tells the runs apart: their numeric parameters, or their groups.

    Raises
    ------
    DatasetError
        If it can be neither.
    """
    import pandas as pd

    if len(np.unique(words)) == 1:
        return False
    numbers = np.asarray(pd.to_numeric(words, errors="coerce"), float)
    if 2 * np.isfinite(numbers).sum() > len(words) and np.nanmax(numbers % 1) > 0:
        raise DatasetError(f"{name} holds numbers as text; convert it with astype(float)")
    options, word = np.unique(words, return_inverse=True)
    case = np.unique(cases, axis=0, return_inverse=True)[1].ravel()
    pairs = np.unique(np.column_stack([word, case]), axis=0)
    if len(options) == len(words) or len(pairs) == len(options) == case.max() + 1:
        return True
    if "" in options or len(options) > max(_FEW_WORDS, len(words) / 2):
        raise DatasetError(
            f"the text in {name} ({listed(map(repr, options.tolist()), 3)}) neither names each "
            "run, nor is one of a few choices in every run; mend it, or drop it"
        )
    return False
