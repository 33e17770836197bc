"""Says how a process ended."""

import os
import signal
from typing import IO


def ending(status: int, *logs: IO[bytes]) -> str:
    """The exit status or signal, and the last words of the first log that has any. A log may be huge."""
    cause = (
        f"signal {-status} ({signal.strsignal(-status)})" if status < 0 else f"exit status {status}"
    )
    for log in logs:
        log.seek(max(0, log.seek(0, os.SEEK_END) - 300))
        if words := log.read().decode(errors="replace").split():
            return f"{cause}: {' '.join(words)}"
    return cause
