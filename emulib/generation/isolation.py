"""Runs a simulation in a child process with a time-out. This is the task that executors are given.

Executors can't stop a hung task, and one crash breaks a whole process pool, so the executor's
worker only waits. A child is kept for the next run while its runs succeed, which saves importing
the code again.
"""

import threading

from emulib.errors import SimulationError
from emulib.generation.child import Child, Job, StartError, Task
from emulib.generation.journal import Failure, Result

_ATTEMPTS = 3
# Nothing tells the workers of a caller's executor that a generation is over.
_IDLE_SECONDS = 10.0

_lock = threading.RLock()
_idle: dict[Child, threading.Timer] = {}
_busy: set[Child] = set()
_stopped: set[str] = set()


def run(job: Job, task: Task) -> Result:
    """The results of a run, or the reason that there are none.

    A run killed from outside is not at fault, so it gets a few more tries.
    """
    for _ in range(_ATTEMPTS):
        child = _take(job)
        healthy = False
        try:
            results = child.compute(task)
            healthy = True
            return results
        except StartError:
            raise
        except SimulationError as error:
            failure = Failure(str(error), error.killed)
            if not failure.killed:
                break
        finally:
            _give_back(child, healthy)
    return failure


def stop(token: str) -> None:
    """End this process's children of the job with this token, and start no more."""
    with _lock:
        _stopped.add(token)
        for child in _busy:
            if child.job.token == token:
                child.kill()
        for child in [child for child in _idle if child.job.token == token]:
            _retire(child)


def _take(job: Job) -> Child:
    with _lock:
        if job.token in _stopped:
            raise InterruptedError("the generation was stopped")
        child = next((child for child in _idle if child.job.token == job.token), None)
        if child is not None:
            _idle.pop(child).cancel()
        else:
            child = Child(job)
        _busy.add(child)
        return child


def _give_back(child: Child, healthy: bool) -> None:
    with _lock:
        _busy.remove(child)
        if healthy and child.job.token not in _stopped:
            timer = threading.Timer(_IDLE_SECONDS, _retire, [child])
            _idle[child] = timer
            timer.daemon = True
            timer.start()
            return
    child.close()


def _retire(child: Child) -> None:
    with _lock:
        if child in _idle:
            _idle.pop(child).cancel()
            child.close()
