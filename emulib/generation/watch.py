"""Keeps track of the code that a generation's runs come from."""

import hashlib
import os
import warnings
from collections.abc import Mapping
from pathlib import Path

from emulib.errors import SimulationError
from emulib.generation.fingerprint import fingerprint
from emulib.simulator import Simulator

_SCRIPTS = (".py", ".sh", ".bash", ".pl", ".jl", ".r", ".m", ".rb", ".lua", ".js")
_SETTINGS = (".ini", ".toml", ".yaml", ".yml", ".cfg", ".conf", ".par", ".param", ".nml", ".xml")
_MOST_BYTES = 2**28
"""Of a larger file, such as a simulation's initial conditions, the rest counts only by its size."""


class CodeWatch:
    """The digests of a simulator's code and files, in `digests`, by what messages call each."""

    def __init__(self, simulator: Simulator) -> None:
        self._files = {
            f"the file {name}": (Path(path), stamp_of(Path(path)))
            for name, path in simulator.files().items()
            if os.path.isfile(path) and Path(path).stat().st_size  # noqa: PTH113  (it never raises)
        }
        self.digests = fingerprint(simulator)
        self.digests |= {label: _digest(path) for label, (path, _) in self._files.items()}

    def changed_since(self, earlier: Mapping[str, str]) -> list[str]:
        """What differs from `earlier` digests. A file that those lack was written by the runs."""
        for label in self._files.keys() - earlier.keys():
            self._forget(label)
        return [label for label in earlier if earlier[label] != self.digests.get(label)]

    def check_files(self) -> bool:
        """Refuse to go on with edited code or settings, and return whether `digests` has changed.

        Any other file that changes while runs go on is taken for their log, and is forgotten.
        """
        count = len(self.digests)
        for label, (path, before) in list(self._files.items()):
            self._files[label] = path, (stamp := stamp_of(path))
            if stamp == before or (stamp[0] and _digest(path) == self.digests[label]):
                continue
            if path.suffix.lower() in (*_SCRIPTS, *_SETTINGS) or os.access(path, os.X_OK):
                raise SimulationError(
                    f"{path} has changed while runs were going on; restore it to resume, or "
                    "choose another output"
                )
            if stamp[0] <= before[0]:  # a log would have grown
                warnings.warn(
                    f"{path} has changed while runs were going on; unless they write it "
                    "themselves, earlier and later runs may not belong together",
                    stacklevel=2,
                )
            self._forget(label)
        return len(self.digests) < count

    def _forget(self, label: str) -> None:
        del self._files[label], self.digests[label]


def stamp_of(path: Path) -> tuple[int, int]:
    """The size of a file, and the time of its last change."""
    try:
        status = path.stat()
    except OSError:
        return 0, 0
    return status.st_size, status.st_mtime_ns


def _digest(path: Path) -> str:
    try:
        with path.open("rb") as file:
            digest = hashlib.sha256(file.read(_MOST_BYTES))
    except PermissionError:  # a program may be run without being readable
        digest = hashlib.sha256()
    digest.update(str(path.stat().st_size).encode())
    return digest.hexdigest()[:16]
