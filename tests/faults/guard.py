"""Calls a function in a child process, under caps on memory and time."""

import contextlib
import io
import multiprocessing
import os
import resource
import signal
import sys

import psutil

from emulib.cli import main

_MORE_MEMORY = 1 << 30
_SECONDS = 120
_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload([
    "pytest", "xarray", "scipy.interpolate", "scipy.stats", "matplotlib.figure",
    "emulib.cli", "emulib.importing",
    "emulib.generation.runner", "emulib.report.page", "emulib_backends.learners",
])  # fmt: skip


class Killed(Exception):
    """The child ended without an answer."""


def guarded(function, *arguments, room=None, kill=False):
    """What the call returns or raises. A write past `room` bytes fails, or with `kill` is fatal."""
    ours, theirs = _CONTEXT.Pipe()
    child = _CONTEXT.Process(
        target=_call, args=(theirs, dict(os.environ), function, arguments, room, kill)
    )
    child.start()
    theirs.close()
    try:
        assert ours.poll(_SECONDS), "the call hangs"
        result, error = ours.recv()
    except EOFError:
        child.join()
        raise Killed(signal.Signals(-child.exitcode).name) from None
    finally:
        child.kill()
        child.join()
    if error:
        raise error
    return result


def _call(connection, environment, function, arguments, room, kill):
    # Python would leave a cut .pyc file where there is no room.
    os.environ.update(environment, PYTHONDONTWRITEBYTECODE="1")
    sys.dont_write_bytecode = True
    limits = {
        resource.RLIMIT_AS: psutil.Process().memory_info().vms + _MORE_MEMORY,
        resource.RLIMIT_CORE: 0,
    }
    for name, limit in (limits | ({} if room is None else {resource.RLIMIT_FSIZE: room})).items():
        resource.setrlimit(name, (limit, limit))
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL if kill else signal.SIG_IGN)
    try:
        connection.send((function(*arguments), None))
    except Exception as error:
        connection.send((None, error))


def command(*arguments):
    """The exit status and the error line of a command."""
    with (
        contextlib.redirect_stdout(io.StringIO()),
        contextlib.redirect_stderr(io.StringIO()) as errors,
    ):
        return main(list(map(str, arguments))), errors.getvalue()
