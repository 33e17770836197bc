"""Contract checks for your own subclasses, and Hypothesis `strategies`.

Each check raises an `AssertionError` that names the broken property.
"""

from emulib.testing import strategies
from emulib.testing.emulators import check_emulator
from emulib.testing.learners import check_classifier, check_learner
from emulib.testing.samplers import check_sampler
from emulib.testing.simulators import check_simulator

__all__ = [
    "check_classifier",
    "check_emulator",
    "check_learner",
    "check_sampler",
    "check_simulator",
    "strategies",
]
