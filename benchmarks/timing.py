"""Times calls fairly. Import it before NumPy: it keeps the process to one core and one thread."""

import math
import os
import random
import time

for library in ("OMP", "OPENBLAS", "MKL"):
    os.environ[f"{library}_NUM_THREADS"] = "1"
os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false intra_op_parallelism_threads=1"
if hasattr(os, "sched_setaffinity"):
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])

_RANDOM = random.Random(0)


def near(centre):
    """A new cosmology, within 2% of `centre`."""
    return {name: value * _RANDOM.uniform(0.98, 1.02) for name, value in centre.items()}


def warm_up(function, make, seconds=0.3):
    """Call a contender steadily, as a sampler would, so that it reaches its full speed."""
    end = time.perf_counter() + seconds
    while time.perf_counter() < end:
        function(make())


def race(contenders, rounds=40, seconds=0.02):
    """The seconds for a call of each contender, a (function, maker of its argument) pair.

    They take turns of about `seconds` each, and each is given its best turn. A slow one gets fewer
    turns.
    """

    def turn(function, make, calls):
        arguments = [make() for _ in range(calls)]
        start = time.perf_counter()
        for argument in arguments:
            function(argument)
        return (time.perf_counter() - start) / calls

    best = {name: min(turn(*pair, 1), turn(*pair, 1)) for name, pair in contenders.items()}
    for done in range(rounds):
        for name, pair in contenders.items():
            if done * best[name] < 5:
                best[name] = min(best[name], turn(*pair, math.ceil(seconds / best[name])))
    return best


def duration(seconds):
    size, unit = next(
        (size, unit) for size, unit in ((1, "s"), (1e-3, "ms"), (0, "µs")) if seconds >= size
    )
    return f"{float(f'{seconds / (size or 1e-6):.2g}'):g} {unit}"
