"""The child process in which simulations run, so that a crash or a hang costs only that run."""

import errno
import os
import pickle
import sys
from multiprocessing.connection import Connection


def serve(descriptor: int) -> None:
    """Receive a simulator and answer with its provenance; then answer points with results.

    A failure is a pair: its reason, and whether the machine was at fault rather than the run. It
    is the last answer, since the code's state may be spoiled.
    """
    os.set_inheritable(descriptor, False)
    connection = Connection(descriptor)
    sys.path[:] = connection.recv()
    try:
        simulator = pickle.loads(connection.recv_bytes())
        connection.send(dict(simulator.provenance()))
        while True:
            connection.send(simulator.compute(connection.recv()))
    except Exception as error:
        ran_out = isinstance(error, MemoryError) or getattr(error, "errno", 0) == errno.ENOSPC
        killed = ran_out or getattr(error, "killed", False) is True
        connection.send((f"{type(error).__name__}: {error}", killed))


if __name__ == "__main__":
    serve(int(sys.argv[1]))
