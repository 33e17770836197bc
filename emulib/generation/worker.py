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

import numpy as np

STATES = "generator states"
"""In a result: a digest of the state in which the run found each shared generator that it used."""


def serve(descriptor: int) -> None:
    """Receive a simulator and answer with its provenance; then answer points with results.

    A failure is a pair: its reason, and whether the machine was at fault rather than the run. It
    is the last answer, since the code's state may be spoiled.
    """
    os.set_inheritable(descriptor, False)
    connection = Connection(descriptor)
    sys.path[:] = connection.recv()
    try:
        simulator = pickle.loads(connection.recv())
        connection.send(dict(simulator.provenance()))
        kinds = (np.random.BitGenerator, random.Random)
        generators = [each for each in gc.get_objects() if issubclass(type(each), kinds)]
        while True:
            task, before = connection.recv(), _states(generators)
            results = simulator.compute(*task)
            connection.send(results | {STATES: before - _states(generators)})
    except Exception as error:
        ran_out = isinstance(error, MemoryError) or getattr(error, "errno", 0) == errno.ENOSPC
        killed = ran_out or getattr(error, "killed", False) is True
        connection.send((f"{type(error).__name__}: {error}", killed))


def _states(generators: list[Any]) -> set[bytes]:
    stateful = [each for each in generators if not isinstance(each, random.SystemRandom)]
    states = [g.getstate() if isinstance(g, random.Random) else g.state for g in stateful]
    return {hashlib.sha256(pickle.dumps(state)).digest() for state in states}


if __name__ == "__main__":
    serve(int(sys.argv[1]))
