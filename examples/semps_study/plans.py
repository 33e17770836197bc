"""The sizes of the study: the paper's, and a small one that only shows that everything runs."""

import attrs

import emulib
from emulib_backends.learners import GradientBoosting, NearestNeighbours, RandomForest

DATASETS = (
    *("E38", "ER50", "ER100", "ER1000"),
    *("R50-1", "R50-2", "R100-1", "R100-2", "R1000-1", "R1000-2", "R1000-3"),
    *("NR100-1", "NR100-2", "NR100-3"),
)
LEARNERS = {
    "forest": (RandomForest, "trees"),
    "boosting": (GradientBoosting, "trees"),
    "neighbours": (NearestNeighbours, "neighbours"),
}
REDSHIFTS = (0.0, 1.0, 3.0)


@attrs.frozen
class Plan:
    name: str
    most_runs: int  # in any dataset
    best: dict  # each learner's main setting, outside its own sweep
    swept: dict
    training_runs: int  # in a sweep
    tested_runs: int  # on each side of a sweep, and of a split by rows
    matrix_rows: tuple  # the datasets that the matrix trains on
    sizes: tuple
    queries: tuple
    halofit_runs: int
    smoothed_runs: int
    base: bool  # whether the default emulator tries a base model, which is most of its time

    def emulator(self, learner):
        """The paper's model: ln P from the six parameters, z and k."""
        return emulib.MatterPower(emulib.Pointwise(LEARNERS[learner][0](self.best[learner])))


FULL = Plan(
    name="full",
    most_runs=1000,
    best={"forest": 100, "boosting": 1000, "neighbours": 5},
    swept={
        "forest": (1, 3, 10, 30, 100, 200),
        "boosting": (10, 30, 100, 300, 1000, 3000),
        "neighbours": (1, 2, 3, 5, 10, 20, 50),
    },
    training_runs=100,
    tested_runs=100,
    matrix_rows=DATASETS,
    sizes=(10, 20, 50, 100, 200),
    queries=(1, 3, 10, 30, 100, 500),
    halofit_runs=100,
    smoothed_runs=100,
    base=True,
)
QUICK = Plan(
    name="quick",
    most_runs=42,
    best={"forest": 3, "boosting": 60, "neighbours": 5},
    swept={"forest": (1, 3), "boosting": (20, 60), "neighbours": (1, 5)},
    training_runs=12,
    tested_runs=8,
    matrix_rows=("E38", "NR100-1"),
    sizes=(5, 12),
    queries=(1, 5, 20),
    halofit_runs=2,
    smoothed_runs=8,
    base=False,
)
