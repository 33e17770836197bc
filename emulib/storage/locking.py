"""One writer at a time, on any file system.

The lock is a lease: a small file that its holder touches twice a second. `flock` would not do. Many
clusters refuse it, or honour it only within a node, or only on some nodes. A lease can pass to
another process while its holder is paused, so the holder's writes are `fenced` too.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from emulib.errors import OverwriteError, WriteError
from emulib.storage.atomic import PathLike, expanded, fenced

LEASE = 30.0
"""Seconds without a touch, after which another process takes the lock."""
_HEARTBEAT = 0.5


@contextmanager
def locked(path: PathLike, *, wait: bool = True) -> Iterator[None]:
    """Hold the lock of `path` for the length of a block.

    A lock whose holder has died is taken over: at once on the holder's own machine, and after
    `LEASE` seconds on any other. So is that of a paused holder, whose later writes to `path` raise
    `TakenOverError`.

    Parameters
    ----------
    path
        The file or folder to be changed, which need not exist. The lock is the hidden file
        `.NAME.lock` beside it, and is removed at the end.
    wait
        Whether to wait for a holder that is alive. If not, such a holder is an `OverwriteError`.
    """
    from filelock import SoftFileLease, Timeout

    target = expanded(path).resolve()
    marker = target.with_name(f".{target.name}.lock")
    lease = SoftFileLease(marker, lease_duration=LEASE, heartbeat_interval=_HEARTBEAT)
    patience: Any = {} if wait else {"timeout": 2 * LEASE, "cancel_check": _sign_of_life(marker)}
    try:
        lease.acquire(**patience)
    except Timeout:
        raise OverwriteError(f"another process is writing {path}; wait for it to end") from None
    except OSError as error:
        raise WriteError(f"{path} can't be locked: {error.strerror or error}") from error
    try:
        with fenced(target):
            yield
    finally:
        lease.release()


def _sign_of_life(marker: Path) -> Callable[[], bool]:
    """A function that says whether `marker` has been touched since it was first called."""
    times = set()

    def was_touched() -> bool:
        try:
            with marker.open("rb"):  # NFS caches a file's time until the file is opened
                times.add(marker.stat().st_mtime_ns)
        except FileNotFoundError:
            return False
        return len(times) > 1

    return was_touched
