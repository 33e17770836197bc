"""What kind of parameter a column of numbers or of text is, in a dataset or an imported table."""

from typing import Any, Literal, TypeAlias

import numpy as np

from emulib.data.ranges import Range, as_range
from emulib.errors import DatasetError, listed
from emulib.numerics.arrays import Array

Kind: TypeAlias = Literal["plain", "log", "integer", "choice"]

_FEW_WORDS = 4


def range_of(name: str, ends: Any, kind: Kind) -> Range:
    """A checked range of one kind, from its two ends."""
    low, high = as_range(name, ends)
    if kind == "log" and low <= 0:
        raise DatasetError(f"{name} reaches {low:.6g}, but a log parameter must be positive")
    return (low, high) if kind == "plain" else as_range(name, {kind: (low, high)})


def text_names_runs(name: str, words: Array, cases: Array) -> bool:
    """Whether a column of text that varies only names the runs. If not, it is a choice.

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
