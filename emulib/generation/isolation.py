"""Runs a simulation in a child process with a time-out. This is the task that executors are given.

Executors can't stop a hung task, and one crash breaks a whole process pool, so the executor's
worker only waits. A child is kept for the next run while its runs succeed, which saves importing
the code again.
"""

import threading

from emulib.generation.child import Child, Job, RunFailure
from emulib.generation.journal import Result
from emulib.numerics.arrays import Array

_ATTEMPTS = 3
# Nothing tells the workers of a caller's executor that a generation is over.
_IDLE_SECONDS = 10.0

_lock = threading.RLock()
_idle: dict[Child, threading.Timer] = {}
_busy: set[Child] = set()
_stopped: set[str] = set()


def run(job: Job, points: Array) -> Result:
    """The results at `points`, or the reason that there are none.

    A run killed from outside is not at fault, so it gets a few more tries.
    """
    for _ in range(_ATTEMPTS):
        child, healthy = _take(job), False
        try:
            results = child.compute(points)
            healthy = True
            return results
        except RunFailure as failure:
            reason = str(failure)
            if not failure.killed:
                break
        finally:
            _give_back(child, healthy)
    return reason


def stop(token: str) -> None:
    """End the children that this process started for the job with this token, and start no more."""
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
        if child := next((child for child in _idle if child.job.token == job.token), None):
            _idle.pop(child).cancel()
        else:
            child = Child(job)
        _busy.add(child)
        return child


def _give_back(child: Child, healthy: bool) -> None:
    with _lock:
        _busy.remove(child)
        if healthy and child.job.token not in _stopped:
            _idle[child] = timer = threading.Timer(_IDLE_SECONDS, _retire, [child])
            timer.daemon = True
            timer.start()
            return
    child.close()


def _retire(child: Child) -> None:
    with _lock:
        if timer := _idle.pop(child, None):
            timer.cancel()
            child.close()
