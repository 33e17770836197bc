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

Result = dict[str, Array] | str
"""The outputs of a run, a row for each draw, or the reason that it failed."""

_RUN = re.compile(r"[0-9]+\.npz")
_OTHERS = re.compile(r"recipe\.json|lock|\.[0-9a-f]{32}\.partial")


def _write(path: Path, content: bytes) -> None:
    with writing(path, overwrite=True) as temporary:
        temporary.write_bytes(content)
        seal.append(temporary)


@contextlib.contextmanager
def _read(path: Path, way_out: str) -> Iterator[bytes]:
    try:
        with reading(path, DatasetError):
            seal.check(content := read_file(path))
            yield content[: -seal.LENGTH]
    except DatasetError as error:
        raise DatasetError(f"{path} is damaged; {way_out}") from error


@attrs.frozen
class Journal:
    """`recipe.json` holds the recipe and the design, and `N.npz` the result of run N. Each is sealed."""

    folder: Path

    def plan(self) -> tuple[dict[str, Any], Array] | None:
        """The recipe and the design that were begun here, if any."""
        if not (path := self.folder / "recipe.json").exists():
            if self.files():
                raise OverwriteError(
                    f"{path} is missing, so the runs beside it can't be used; delete them"
                )
            return None
        with _read(path, "delete its folder to start again") as content:
            plan = json.loads(content)
            return dict(plan["recipe"]), np.array(plan["design"], float)

    def begin(self, recipe: dict[str, Any], design: Array) -> None:
        _write(
            self.folder / "recipe.json",
            json.dumps({"recipe": recipe, "design": design.tolist()}).encode(),
        )

    def add(self, run: int, result: Result) -> None:
        arrays = {"failure": np.array(result)} if isinstance(result, str) else result
        np.savez(content := io.BytesIO(), *arrays.values(), names=list(arrays))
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
                stored = numpy_file.read_archive(io.BytesIO(content), Allowance(len(content)))
                arrays = {str(name): stored[f"arr_{i}"] for i, name in enumerate(stored["names"])}
                fits = (
                    "failure" in arrays
                    or {name: array.shape for name, array in arrays.items()} == shapes
                )
                if not fits or int(path.stem) >= runs:
                    raise DatasetError("it is no run of this recipe")
            yield int(path.stem), str(arrays["failure"]) if "failure" in arrays else arrays


@contextlib.contextmanager
def journal_for(dataset: Path) -> Iterator[Journal]:
    """The journal of `dataset`, for one process at a time. It is removed if the block ends without error."""
    folder = dataset.with_name(dataset.name + ".runs")
    if folder.is_symlink() or folder.is_file():
        raise OverwriteError(
            f"{folder} is a link or a file, and its name is needed; choose another output"
        )
    folder.mkdir(exist_ok=True)
    if (
        not (folder / "lock").exists()
        and not (folder / "recipe.json").exists()
        and any(folder.iterdir())
    ):
        raise OverwriteError(
            f"{folder} holds files that are not a generation's; choose another output"
        )
    if link := next((path for path in folder.iterdir() if path.is_symlink()), None):
        raise OverwriteError(f"{link} is a link, which a generation never makes; remove it")
    journal = Journal(folder)
    with locked(dataset, wait=False):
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
            if _OTHERS.fullmatch(path.name):
                path.unlink()
        folder.rmdir()
