from . import cosmology, importing, testing
from .classifier import Classifier
from .cosmology.power.matter_power import MatterPower
from .data.outputs import Axis, Output
from .data.ranges import Choice, Integer, Log
from .data.space import Constraint, ParameterSpace
from .data.table import Table
from .emulator import Emulator
from .emulators.bin_smoothed import BinSmoothed
from .emulators.consensus import Consensus
from .emulators.distillation import distil
from .emulators.distilled import Distilled
from .emulators.features import Features
from .emulators.multi_fidelity import MultiFidelity
from .emulators.on_base import OnBase
from .emulators.pointwise import Pointwise
from .emulators.reduced_basis import ReducedBasis
from .errors import (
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
from .generation.failure_regions import failure_region
from .generation.recipe import Recipe
from .generation.runner import generate
from .inference.observation import Observation
from .inference.posterior import InferenceWarning, Posterior
from .inference.suggestion import suggest
from .interfaces.inference import infer, refine
from .interfaces.scikit_learn import Regressor
from .interfaces.training import train
from .jit.formulas import formula
from .learner import Learner
from .parts.lookup import lookup
from .plots import save_figure
from .progress import progress_bars
from .registry import list_models, load, load_card, register
from .report.page import write_report
from .sampler import Sampler
from .simulator import Simulator
from .storage.dataset_file import open_dataset, save_dataset
from .storage.datasets import concatenate, stack_fidelities
from .studies.bias_and_variance import bias_variance
from .studies.learning_curves import learning_curve
from .studies.matrix import cross_matrix
from .studies.plots import plot_bias_variance, plot_curves, plot_matrix, plot_sensitivity
from .studies.sobol_indices import sensitivity
from .studies.sweeps import sweep
from .validation.card import Card
from .validation.comparison import compare
from .validation.result import Validation
from .validation.splitting import split
from .validation.test_sets import cross_validate
from .validation.validating import validate
from .version import __version__

__all__ = [
    "Axis",
    "BackendError",
    "BinSmoothed",
    "Card",
    "Choice",
    "Classifier",
    "Consensus",
    "Constraint",
    "DatasetError",
    "Distilled",
    "DomainError",
    "Emulator",
    "EmulibError",
    "Features",
    "InferenceWarning",
    "Integer",
    "Learner",
    "Log",
    "MatterPower",
    "ModelFileError",
    "MultiFidelity",
    "NotFittedError",
    "Observation",
    "OnBase",
    "Output",
    "OverwriteError",
    "ParameterError",
    "ParameterSpace",
    "Pointwise",
    "Posterior",
    "Recipe",
    "ReducedBasis",
    "RegistryError",
    "Regressor",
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
    "cosmology",
    "cross_matrix",
    "cross_validate",
    "distil",
    "failure_region",
    "formula",
    "generate",
    "importing",
    "infer",
    "learning_curve",
    "list_models",
    "load",
    "load_card",
    "lookup",
    "open_dataset",
    "plot_bias_variance",
    "plot_curves",
    "plot_matrix",
    "plot_sensitivity",
    "progress_bars",
    "refine",
    "register",
    "save_dataset",
    "save_figure",
    "sensitivity",
    "split",
    "stack_fidelities",
    "suggest",
    "sweep",
    "testing",
    "train",
    "validate",
    "write_report",
]
