"""The child process in which simulations run, so that a crash or a hang costs only that run."""

import errno
import gc
import hashlib
import os
import pickle
import random
import sys
from multiprocessing.connection import Connection
from typing import Any

STATES = "generator states"
"""In a result: a digest of the state in which the run found each shared generator that it used."""
IMPORTING = "EMULIB_WORKER_IS_IMPORTING"
"""In the environment meanwhile. A module that starts workers then would do so without end."""


def serve(descriptor: int) -> None:
    """Receive a simulator and the `source` that it must state; then return each task's results.

    A failure is a pair: its reason, and whether the machine was at fault rather than the run. It
    is the last reply, since the code's state may be spoiled.
    """
    os.set_inheritable(descriptor, False)
    connection = Connection(descriptor)
    sys.path[:] = connection.recv()
    try:
        pickled, expected = connection.recv()
        os.environ[IMPORTING] = "1"
        simulator = pickle.loads(pickled)
        del os.environ[IMPORTING]
        if (source := simulator.provenance().get("source")) != expected:
            raise RuntimeError(
                f"its source there is {source!r}, and the recipe's is {expected!r}; install the "
                "same version on every machine"
            )
        connection.send({})
        generators = shared_generators()
        while True:
            task, before = connection.recv(), states_of(generators)
            results = simulator.compute(*task)
            connection.send(results | {STATES: before - states_of(generators)})
    except Exception as error:
        ran_out = isinstance(error, MemoryError) or getattr(error, "errno", 0) == errno.ENOSPC
        killed = ran_out or getattr(error, "killed", False) is True
        connection.send((f"{type(error).__name__}: {error}", killed))


def shared_generators() -> list[Any]:
    """The random generators that exist in this process."""
    from numpy.random import BitGenerator  # a worker's `sys.path` is set only once it has begun

    found = [
        each for each in gc.get_objects() if issubclass(type(each), (BitGenerator, random.Random))
    ]
    return [each for each in found if not isinstance(each, random.SystemRandom)]


def states_of(generators: list[Any]) -> set[bytes]:
    """A digest of each generator's state."""
    states = [g.getstate() if isinstance(g, random.Random) else g.state for g in generators]
    return {hashlib.sha256(pickle.dumps(state)).digest() for state in states}


if __name__ == "__main__":
    serve(int(sys.argv[1]))
