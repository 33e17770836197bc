"""Hands runs to the local cores, a Dask cluster or an executor, and collects their results."""

import queue
import uuid
import warnings
from collections.abc import Generator, Mapping
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from typing import Any

import attrs
import cloudpickle

from emulib.errors import SettingError, SimulationError
from emulib.generation import isolation
from emulib.generation.child import Job, StartError, Task
from emulib.generation.journal import Result
from emulib.generation.recipe import Recipe
from emulib.parts.lookup import optional_import
from emulib.parts.settings import whole_number

Results = Generator[tuple[int, Result], None, None]
_KEPT = "with an output path, the finished runs are kept and the same command goes on from there"
_PATIENCE = 5.0
"""Seconds without a result, after which a Dask cluster is asked whether it has workers."""


class NoWorkersWarning(UserWarning):
    """A Dask cluster has no workers, so the runs wait."""


@attrs.frozen
class Dispatcher:
    """Where runs go: to `executor`, a Dask `scheduler`'s address, or `workers` local processes."""

    executor: Executor | None = None
    scheduler: str | None = None
    workers: int | None = attrs.field(
        default=None, validator=attrs.validators.optional(whole_number(1))
    )
    threads: int = attrs.field(default=1, validator=whole_number(1))

    def __attrs_post_init__(self) -> None:
        places = ("executor", "scheduler", "workers")
        given = [name for name in places if getattr(self, name) is not None]
        if len(given) > 1:
            raise SettingError(
                f"{' and '.join(given)} each say where runs go; give only one of them"
            )
        if self.executor is not None and not isinstance(self.executor, Executor):
            raise SettingError(
                "executor must be a concurrent.futures.Executor, not a "
                f"{type(self.executor).__name__}; for a Dask client, pass "
                "client.get_executor(pure=False)"
            )
        if self.scheduler is not None and not self.scheduler.strip():
            raise SettingError("the scheduler's address is empty; it looks like tcp://HOST:8786")

    def results(self, recipe: Recipe, runs: Mapping[int, Task]) -> Results:
        """Each run with its result, as they end. Closing the generator stops the rest."""
        if not runs:
            return
        job = _job(recipe, self.threads)
        futures: dict[Future[Result], int] = {}
        with ExitStack() as stack:
            executor = self._open(job, stack)
            try:
                for run, task in runs.items():
                    futures[executor.submit(isolation.run, job, task)] = run
                # Dask's executor has no public way to its client.
                yield from _collect(futures, getattr(executor, "_client", None))
            finally:
                for future in futures:
                    future.cancel()
                isolation.stop(job.token)

    def _open(self, job: Job, stack: ExitStack) -> Executor:
        if self.executor is not None:
            return self.executor
        if self.scheduler is None:
            # Unlike that of os, it heeds affinity and the limits of a container.
            from joblib import cpu_count

            workers = self.workers or max(1, cpu_count() // self.threads)
            return stack.enter_context(ThreadPoolExecutor(workers))
        distributed = optional_import("distributed", "dask")
        try:
            client = stack.enter_context(distributed.Client(self.scheduler, set_as_default=False))
        except (OSError, ValueError) as error:
            raise SettingError(f"no Dask scheduler answers at {self.scheduler}: {error}") from error
        stack.callback(_stop_workers, client, job)
        return client.get_executor(pure=False)


def _job(recipe: Recipe, threads: int) -> Job:
    try:
        pickled = cloudpickle.dumps(recipe.simulator)
    except Exception as error:
        raise SettingError(
            f"the simulator can't be pickled, to be sent to workers: {error}"
        ) from error
    source = recipe.simulator.provenance().get("source")
    return Job(uuid.uuid4().hex, pickled, source, recipe.timeout, threads)


def _stop_workers(client: Any, job: Job) -> None:
    """Dask lets a cancelled task run on, so end its child, unless the cluster is gone."""
    if client.status == "running":
        with suppress(OSError):
            client.run(isolation.stop, job.token, on_error="ignore")


def _collect(futures: dict[Future[Result], int], client: Any) -> Results:
    """The results. A run that the executor loses is not recorded, so it is left to do."""
    ended: queue.SimpleQueue[Future[Result]] = queue.SimpleQueue()
    for future in futures:
        future.add_done_callback(ended.put)
    lost: dict[int, BaseException] = {}
    while futures:
        future = _next(ended, client, len(futures))
        run = futures.pop(future)
        try:
            yield run, future.result()
        except StartError:
            raise
        except Exception as error:
            lost[run] = error
    if lost:
        cause = lost[min(lost)]
        raise SimulationError(
            f"the executor lost {len(lost)} of the runs (run {min(lost)}: {type(cause).__name__}: "
            f"{cause}); {_KEPT}"
        ) from cause


def _next(ended: queue.SimpleQueue[Future[Result]], client: Any, left: int) -> Future[Result]:
    """The next future to end, with a warning if a Dask `client` has no workers meanwhile."""
    is_watched = hasattr(client, "nthreads")
    while True:
        with suppress(queue.Empty):
            return ended.get(timeout=_PATIENCE)
        try:
            has_workers = not is_watched or client.nthreads()
        except Exception as error:  # Dask has no one class for a connection that is gone
            raise SimulationError(
                f"the Dask scheduler no longer answers ({error}); {_KEPT}"
            ) from error
        if not has_workers:
            is_watched = False
            warnings.warn(
                f"the Dask cluster has no workers, and {left} runs wait for one; start workers, or "
                f"stop here: {_KEPT}",
                NoWorkersWarning,
                stacklevel=2,
            )
