"""emulib turns an expensive simulation into a fast function that knows its own error and limits."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from emulib.card import Card
from emulib.emulator import Emulator
from emulib.emulators.bin_smoothed import BinSmoothed
from emulib.emulators.distilled import Distilled
from emulib.emulators.multi_fidelity import MultiFidelity
from emulib.emulators.pointwise import Pointwise
from emulib.emulators.reduced_basis import ReducedBasis
from emulib.errors import (
    BackendError,
    DatasetError,
    DomainError,
    EmulibError,
    ModelFileError,
    NotFittedError,
    OverwriteError,
    ParameterError,
    RegistryError,
    SettingError,
    SimulationError,
    UnsupportedError,
    WriteError,
)
from emulib.features import Features
from emulib.learner import Learner
from emulib.outputs import Axis, Output
from emulib.parts import lookup
from emulib.ranges import Choice, Integer, Log
from emulib.registry import list_models, load, load_card, register
from emulib.sampler import Sampler
from emulib.simulator import Simulator
from emulib.space import Constraint, ParameterSpace
from emulib.table import Table
from emulib.version import __version__

if TYPE_CHECKING:
    from emulib.classifier import Classifier
    from emulib.datasets import concatenate, stack_fidelities
    from emulib.failures import failure_region
    from emulib.generation.recipe import Recipe
    from emulib.generation.runner import generate
    from emulib.plots import save_figure
    from emulib.progress import progress_bars
    from emulib.report.page import write_report
    from emulib.storage.dataset_file import open_dataset, save_dataset
    from emulib.studies.decomposition import bias_variance
    from emulib.studies.learning_curves import learning_curve
    from emulib.studies.matrix import cross_matrix
    from emulib.studies.plots import plot_bias_variance, plot_curves, plot_matrix
    from emulib.studies.sweeps import sweep
    from emulib.suggestion import suggest
    from emulib.training.defaults import compare
    from emulib.training.held_out import cross_validate, validate
    from emulib.training.splitting import split
    from emulib.validation import Validation

# What a prediction does not need is imported on first use, to keep the time to the first one short.
_LAZY = {
    "classifier": ("Classifier",),
    "datasets": ("concatenate", "stack_fidelities"),
    "training.defaults": ("compare",),
    "failures": ("failure_region",),
    "generation.recipe": ("Recipe",),
    "generation.runner": ("generate",),
    "training.held_out": ("cross_validate", "validate"),
    "plots": ("save_figure",),
    "progress": ("progress_bars",),
    "report.page": ("write_report",),
    "training.splitting": ("split",),
    "storage.dataset_file": ("open_dataset", "save_dataset"),
    "studies.decomposition": ("bias_variance",),
    "studies.learning_curves": ("learning_curve",),
    "studies.matrix": ("cross_matrix",),
    "studies.plots": ("plot_bias_variance", "plot_curves", "plot_matrix"),
    "studies.sweeps": ("sweep",),
    "suggestion": ("suggest",),
    "validation": ("Validation",),
}

__all__ = [
    "Axis",
    "BackendError",
    "BinSmoothed",
    "Card",
    "Choice",
    "Classifier",
    "Constraint",
    "DatasetError",
    "Distilled",
    "DomainError",
    "Emulator",
    "EmulibError",
    "Features",
    "Integer",
    "Learner",
    "Log",
    "ModelFileError",
    "MultiFidelity",
    "NotFittedError",
    "Output",
    "OverwriteError",
    "ParameterError",
    "ParameterSpace",
    "Pointwise",
    "Recipe",
    "ReducedBasis",
    "RegistryError",
    "Sampler",
    "SettingError",
    "SimulationError",
    "Simulator",
    "Table",
    "UnsupportedError",
    "Validation",
    "WriteError",
    "__version__",
    "bias_variance",
    "compare",
    "concatenate",
    "cross_matrix",
    "cross_validate",
    "failure_region",
    "generate",
    "learning_curve",
    "list_models",
    "load",
    "load_card",
    "lookup",
    "open_dataset",
    "plot_bias_variance",
    "plot_curves",
    "plot_matrix",
    "progress_bars",
    "register",
    "save_dataset",
    "save_figure",
    "split",
    "stack_fidelities",
    "suggest",
    "sweep",
    "validate",
    "write_report",
]


def __getattr__(name: str) -> Any:
    if name in ("cosmology", "importing", "testing"):
        return import_module(f"emulib.{name}")
    if name == "MatterPower":
        return lookup("emulator", "matter_power")
    for module, names in _LAZY.items():
        if name in names:
            return getattr(import_module(f"emulib.{module}"), name)
    raise AttributeError(f"module 'emulib' has no attribute {name!r}")
