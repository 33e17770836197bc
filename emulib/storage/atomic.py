"""Writes that leave the old file or the new one, never a part of either."""

import glob
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import TypeAlias

from emulib.data.arguments import flag
from emulib.errors import OverwriteError, SettingError, WriteError

PathLike: TypeAlias = str | os.PathLike[str]

_staging: ContextVar[dict[Path, Path]] = ContextVar("staging")
"""For each fenced file or folder, the private folder through which it is written."""


class TakenOverError(WriteError):
    """Another process began to write the same file while this one was paused."""


def expanded(path: PathLike) -> Path:
    """A path with the home folder in place of a leading `~` or `~user`."""
    try:
        return Path(path).expanduser()
    except RuntimeError:
        raise SettingError(
            f"there is no home folder {Path(path).parts[0]}; write {path} as an absolute path"
        ) from None


def check_target(path: PathLike, overwrite: bool) -> Path:
    """Raise now if a later write to `path` would be refused, so that no long work is lost."""
    overwrite = flag("overwrite", overwrite)
    target = expanded(path)
    if target.exists() and not target.is_file():
        raise OverwriteError(f"{target} is a folder, a pipe or a device; give the name of a file")
    if not overwrite and target.exists():
        raise OverwriteError(
            f"{target} exists; choose another name, or pass overwrite=True (--overwrite)"
        )
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise WriteError(f"the folder {target.parent} can't be made: {error.strerror}") from error
    if not os.access(target.parent, os.W_OK):
        raise WriteError(f"the folder {target.parent} can't be written to")
    return target


@contextmanager
def fenced(path: Path) -> Iterator[Path]:
    """Make the writes of any earlier writer of a file or folder fail, from now on.

    A lock can't do that, as its holder may be paused between checking it and writing. So in this
    block `writing` goes through a private folder, and each new writer removes the folders of the
    others before it reads anything. A late rename then finds no source, and changes nothing.

    Yields
    ------
    Path
        The private folder. To delete a file under the same protection, move it there.
    """
    target = path.resolve()
    own = target.with_name(f".{target.name}.{uuid.uuid4().hex[:12]}.writing")
    own.mkdir()
    token = _staging.set(_staging.get({}) | {target: own})
    try:
        for other in {*target.parent.glob(f".{glob.escape(target.name)}.{'?' * 12}.writing")} - {
            own
        }:
            shutil.rmtree(other, ignore_errors=True)
            if other.exists():
                raise OverwriteError(f"another process is writing {path}; if not, remove {other}")
        yield own
    finally:
        _staging.reset(token)
        shutil.rmtree(own, ignore_errors=True)


@contextmanager
def writing(path: PathLike, overwrite: bool = False) -> Iterator[Path]:
    """Give a temporary path to write to, and move it to `path` once it is whole and on disk."""
    target = check_target(path, overwrite).resolve()
    folder = _staging.get({}).get(target) or _staging.get({}).get(target.parent, target.parent)
    temporary = folder / f".{uuid.uuid4().hex}.partial"
    try:
        yield temporary
        with temporary.open("rb") as file:
            os.fsync(file.fileno())
        if not overwrite:
            with suppress(OSError):  # the file exists, or the file system has no hard links
                os.link(temporary, target)  # unlike a rename, it never replaces a file
                return
        if check_target(target, overwrite).exists():
            shutil.copymode(target, temporary)
        temporary.replace(target)
    except Exception as error:
        if folder != target.parent and not folder.exists():
            raise TakenOverError(
                f"another process took over {path} while this one was paused, and what it wrote "
                "is kept; to add anything that it lacks, give this command again"
            ) from None
        if isinstance(error, OverwriteError) or not isinstance(error, OSError):
            raise
        raise WriteError(
            f"{path} can't be written, and is left as it was: {error.strerror or error}"
        ) from error
    finally:
        temporary.unlink(missing_ok=True)
