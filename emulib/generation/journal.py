"""The folder beside a dataset that holds each finished run until the dataset is written."""

import contextlib
import io
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from emulib.errors import DatasetError, OverwriteError, reading
from emulib.numerics.arrays import Array
from emulib.storage import numpy_file, seal
from emulib.storage.atomic import writing
from emulib.storage.limits import Allowance, read_file
from emulib.storage.locking import locked


@attrs.frozen
class Failure:
    """Why a run gave no result. One that was `killed` is not at fault, and is done again."""

    reason: str
    killed: bool = False


Result = dict[str, Array] | Failure
"""The outputs of a run, each with a row for each draw, or its failure."""

_RUN = re.compile(r"[0-9]+\.npz")
_OTHERS = re.compile(r"recipe\.json|lock|\.[0-9a-f]{32}\.partial")
_LITTER = re.compile(r"\.DS_Store|\._.*|Thumbs\.db")
"""What file browsers leave in any folder that they show."""


def _write(path: Path, content: bytes) -> None:
    with writing(path, overwrite=True) as temporary:
        temporary.write_bytes(content)
        seal.append(temporary)


@contextlib.contextmanager
def _read(path: Path, way_out: str) -> Iterator[bytes]:
    try:
        with reading(path, DatasetError):
            content = read_file(path)
            seal.check(content)
            yield content[: -seal.LENGTH]
    except DatasetError as error:
        raise DatasetError(f"{path} is damaged; {way_out}") from error


@attrs.frozen
class Journal:
    """`recipe.json` holds the recipe and the design, and `N.npz` run N. Each is sealed."""

    folder: Path

    def plan(self) -> tuple[dict[str, Any], Array] | None:
        """The recipe's record and the design that were begun here, if any."""
        path = self.folder / "recipe.json"
        if not path.exists():
            if self.files():
                raise OverwriteError(
                    f"{path} is missing, so the runs beside it can't be used; delete them"
                )
            return None
        with _read(path, "delete its folder to start again") as content:
            plan = json.loads(content)
            return dict(plan["recipe"]), np.array(plan["design"], float)

    def begin(self, record: dict[str, Any], design: Array) -> None:
        """Store what `plan` returns."""
        plan = {"recipe": record, "design": design.tolist()}
        _write(self.folder / "recipe.json", json.dumps(plan).encode())

    def add(self, run: int, result: Result) -> None:
        """Store a finished run."""
        if isinstance(result, Failure):
            result = {"failure": np.array(result.reason), "killed": np.array(result.killed)}
        content = io.BytesIO()
        np.savez(content, *result.values(), names=list(result))
        _write(self.folder / f"{run}.npz", content.getvalue())

    def files(self) -> list[Path]:
        """The file of each finished run."""
        return [path for path in self.folder.iterdir() if _RUN.fullmatch(path.name)]

    def results(
        self, runs: int, shapes: dict[str, tuple[int, ...]]
    ) -> Iterator[tuple[int, Result]]:
        """The finished ones among so many runs, whose outputs must have these shapes."""
        for path in self.files():
            with _read(path, "delete it, and that run is done again") as content:
                result = _decoded(content, shapes)
                if int(path.stem) >= runs:
                    raise DatasetError("it is no run of this recipe")
            yield int(path.stem), result


def _decoded(content: bytes, shapes: dict[str, tuple[int, ...]]) -> Result:
    stored = numpy_file.read_archive(io.BytesIO(content), Allowance(len(content)))
    arrays = {str(name): stored[f"arr_{i}"] for i, name in enumerate(stored["names"])}
    if "failure" in arrays:
        return Failure(str(arrays["failure"]), bool(arrays.get("killed", False)))
    allowed = {f"{name}_error": shape for name, shape in shapes.items()} | shapes
    found = {name: array.shape for name, array in arrays.items()}
    if not shapes.items() <= found.items() <= allowed.items():
        raise DatasetError("it is no run of this recipe")
    return arrays


@contextlib.contextmanager
def journal_for(dataset: Path) -> Iterator[Journal]:
    """The journal of `dataset`, for one process at a time. It goes if the block ends well."""
    folder = dataset.with_name(dataset.name + ".runs")
    if folder.is_symlink() or folder.is_file():
        raise OverwriteError(
            f"{folder} is a link or a file, and its name is needed; choose another output"
        )
    with locked(dataset, wait=False):
        folder.mkdir(exist_ok=True)
        for path in folder.iterdir():
            if path.is_symlink() and (_RUN.fullmatch(path.name) or _OTHERS.fullmatch(path.name)):
                raise OverwriteError(f"{path} is a link, which a generation never makes; remove it")
        journal = Journal(folder)
        journal.plan()  # before anything is removed: a file of that name may be the user's
        try:
            yield journal
            # The runs go first, so that a kill never leaves them without their recipe.
            for path in journal.files():
                path.unlink()
        finally:
            if not journal.files():
                _remove(folder)


def _remove(folder: Path) -> None:
    """Remove a journal that has no runs. Whatever a user put there stays."""
    with contextlib.suppress(OSError):
        for path in folder.iterdir():
            if _OTHERS.fullmatch(path.name) or _LITTER.fullmatch(path.name):
                path.unlink()
        folder.rmdir()
