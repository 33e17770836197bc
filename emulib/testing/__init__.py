"""Contract checks for your own subclasses. `emulib.testing.strategies` has Hypothesis strategies."""

from emulib.testing import strategies
from emulib.testing.checks import (
    check_classifier,
    check_emulator,
    check_learner,
    check_sampler,
    check_simulator,
)

__all__ = [
    "check_classifier",
    "check_emulator",
    "check_learner",
    "check_sampler",
    "check_simulator",
    "strategies",
]
