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

from emulib.arrays import Array
from emulib.errors import DatasetError, OverwriteError, reading
from emulib.storage import checksum, numpy_file
from emulib.storage.atomic import fenced, writing
from emulib.storage.limits import Allowance, read_file
from emulib.storage.locking import locked


def _one_line(text: str) -> str:
    return " ".join(text.split())[:500]


@attrs.frozen
class Failure:
    """Why a run gave no result. One that was `killed` is not at fault, and is done again."""

    reason: str = attrs.field(converter=_one_line)
    killed: bool = False


Result = dict[str, Array] | Failure
"""The outputs of a run, each with a row for each draw, or its failure."""

_RUN = re.compile(r"[0-9]+\.npz")
_OTHERS = re.compile(r"recipe\.json|lock|\.[0-9a-f]{32}\.partial|\.DS_Store|\._.*|Thumbs\.db")
"""The rest of a journal, and what file browsers leave in any folder that they show."""


def _write(path: Path, content: bytes) -> None:
    with writing(path, overwrite=True) as temporary:
        temporary.write_bytes(content)
        checksum.append(temporary)


@contextlib.contextmanager
def _read(path: Path, way_out: str) -> Iterator[bytes]:
    try:
        with reading(path, DatasetError):
            content = read_file(path)
            checksum.check(content)
            yield content[: -checksum.LENGTH]
    except DatasetError as error:
        raise DatasetError(f"{path} is damaged; {way_out}") from error


@attrs.frozen
class Journal:
    """`recipe.json` holds the recipe and the design, and `N.npz` run N. Each has a checksum.

    Files are deleted by moving them to `trash`, which fails once another process has taken over.
    """

    folder: Path
    trash: Path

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
        return [path for path in self.folder.glob("*") if _RUN.fullmatch(path.name)]

    def clear(self) -> None:
        """Delete the runs, once they are in the dataset."""
        with contextlib.suppress(FileNotFoundError):
            for path in self.files():
                path.rename(self.trash / path.name)

    def results(
        self, runs: int, shapes: dict[str, tuple[int, ...]]
    ) -> Iterator[tuple[int, Result]]:
        """Each finished run, which must be numbered below `runs` and have outputs of `shapes`."""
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
    with locked(dataset, wait=False), fenced(folder) as private:
        for path in folder.glob("*"):
            if path.is_symlink() and (_RUN.fullmatch(path.name) or _OTHERS.fullmatch(path.name)):
                raise OverwriteError(f"{path} is a link, which a generation never makes; remove it")
        journal = Journal(folder, private)
        journal.plan()  # before anything is removed: a file of that name may be the user's
        try:
            yield journal
            journal.clear()
        finally:
            # The runs go first, so that a kill never leaves them without their recipe. Whatever a
            # user put there stays.
            with contextlib.suppress(OSError):
                for path in [] if journal.files() else folder.iterdir():
                    if _OTHERS.fullmatch(path.name):
                        path.rename(private / path.name)
                folder.rmdir()
