"""Hands runs to the local cores, a Dask cluster or the caller's executor, and collects their results."""

import uuid
from collections.abc import Generator, Mapping
from concurrent.futures import Executor, Future, ThreadPoolExecutor, as_completed
from contextlib import ExitStack, closing, suppress
from typing import Any

import attrs
import cloudpickle

from emulib.errors import SettingError, SimulationError
from emulib.generation import isolation
from emulib.generation.child import Job, StartError
from emulib.generation.journal import Result
from emulib.generation.recipe import Recipe
from emulib.numerics.arrays import Array
from emulib.parts.lookup import optional_import
from emulib.parts.settings import whole_number

Results = Generator[tuple[int, Result], None, None]


@attrs.frozen
class Dispatcher:
    """Where runs go: to `executor`, to a Dask `scheduler` (an address), or to `workers` local processes."""

    executor: Executor | None = None
    scheduler: str | None = None
    workers: int | None = attrs.field(
        default=None, validator=attrs.validators.optional(whole_number(1))
    )
    threads: int = attrs.field(default=1, validator=whole_number(1))

    def __attrs_post_init__(self) -> None:
        given = [
            name for name in ("executor", "scheduler", "workers") if getattr(self, name) is not None
        ]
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

    def results(self, recipe: Recipe, runs: Mapping[int, Array]) -> closing[Results]:
        """A context that gives (run, result) in the order that runs end, and stops the rest on leaving."""
        return closing(self._results(recipe, runs))

    def _results(self, recipe: Recipe, runs: Mapping[int, Array]) -> Results:
        if not runs:
            return
        job = _job(recipe, self.threads)
        futures: dict[Future[Result], int] = {}
        with ExitStack() as stack:
            executor = self._open(job, stack)
            try:
                for run, rows in runs.items():
                    futures[executor.submit(isolation.run, job, recipe.for_simulator(rows))] = run
                yield from _collect(futures)
            finally:
                for future in futures:
                    future.cancel()
                isolation.stop(job.token)

    def _open(self, job: Job, stack: ExitStack) -> Executor:
        if self.executor is not None:
            return self.executor
        if self.scheduler is None:
            from joblib import (
                cpu_count,  # which, unlike os.cpu_count, heeds affinity and container limits
            )

            return stack.enter_context(
                ThreadPoolExecutor(self.workers or max(1, cpu_count() // self.threads))
            )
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
    """Dask lets a cancelled task run on, so its child is ended here, unless the cluster is already gone."""
    if client.status == "running":
        with suppress(OSError):
            client.run(isolation.stop, job.token, on_error="ignore")


def _collect(futures: dict[Future[Result], int]) -> Results:
    """A run that the executor loses is not the simulator's fault: it is left to do, not recorded."""
    lost: dict[int, Exception] = {}
    for future in as_completed(futures):
        run = futures.pop(future)
        try:
            result = future.result()
        except StartError:
            raise
        except Exception as error:
            lost[run] = error
        else:
            yield run, result
    if lost:
        cause = lost[min(lost)]
        raise SimulationError(
            f"the executor lost {len(lost)} of the runs (run {min(lost)}: {type(cause).__name__}: "
            f"{cause}); with an output path, the finished runs are kept and the same command goes "
            "on from there"
        ) from cause
