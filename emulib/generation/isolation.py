"""Runs a simulation in a child process with a time-out. This is the task that executors are given.

Executors can't stop a hung task, and one crash breaks a whole process pool, so the executor's
worker only waits. A child is kept for the next run while its runs succeed, which saves importing
the code again.
"""

import threading

from emulib.generation.child import Child, Job, Task
from emulib.generation.journal import Failure, Result

_ATTEMPTS = 3
# Nothing tells the workers of a caller's executor that a generation is over.
_IDLE_SECONDS = 10.0

_lock = threading.RLock()
_children: dict[Child, threading.Timer | None] = {}
"""For each idle child, the timer that will end it; for a busy one, None."""
_stopped: set[str] = set()


def run(job: Job, task: Task) -> Result:
    """The results of a run, or the reason that there are none.

    A run killed from outside is not at fault, so it gets a few more tries.
    """
    for _ in range(_ATTEMPTS):
        child = _take(job)
        try:
            result = child.compute(task)
        finally:
            _give_back(child)
        if not (isinstance(result, Failure) and result.killed):
            break
    return result


def stop(token: str) -> None:
    """End this process's children of the job with this token, and start no more."""
    with _lock:
        _stopped.add(token)
        for child in [child for child in _children if child.job.token == token]:
            child.kill()
            _close_if_idle(child)


def _take(job: Job) -> Child:
    with _lock:
        if job.token in _stopped:
            raise InterruptedError("the generation was stopped")
        idle = (c for c, timer in _children.items() if timer and c.job.token == job.token)
        child = next(idle, None) or Child(job)
        if timer := _children.get(child):
            timer.cancel()
        _children[child] = None
        return child


def _give_back(child: Child) -> None:
    with _lock:
        if child.is_ready and child.job.token not in _stopped:
            timer = _children[child] = threading.Timer(_IDLE_SECONDS, _close_if_idle, [child])
            timer.daemon = True
            timer.start()
            return
        del _children[child]
    child.close()


def _close_if_idle(child: Child) -> None:
    with _lock:
        if timer := _children.get(child):
            timer.cancel()
            del _children[child]
            child.close()
