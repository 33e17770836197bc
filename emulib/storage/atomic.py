"""Writes that leave the old file or the new one, never a part of either."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

from emulib.data.arguments import flag
from emulib.errors import OverwriteError, SettingError, WriteError

PathLike: TypeAlias = str | os.PathLike[str]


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
def writing(path: PathLike, overwrite: bool = False) -> Iterator[Path]:
    """Give a temporary path to write to, and move it to `path` once it is whole and on disk."""
    target = check_target(path, overwrite).resolve()
    temporary = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        yield temporary
        with temporary.open("rb") as file:
            os.fsync(file.fileno())
        if check_target(target, overwrite).exists():
            shutil.copymode(target, temporary)
        temporary.replace(target)
    except OverwriteError:
        raise
    except OSError as error:
        raise WriteError(
            f"{path} can't be written, and is left as it was: {error.strerror or error}"
        ) from error
    finally:
        temporary.unlink(missing_ok=True)
