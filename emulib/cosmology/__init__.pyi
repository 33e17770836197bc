from .observables.correlation import CorrelationFunction
from .observables.galaxies import GalaxyMultipoles, GalaxySpectrum
from .observables.lensing import ShearCorrelation, ShearSpectrum
from .observables.survey_data import SurveyData
from .observables.two_point import TwoPoint
from .observables.variance import SigmaR
from .parameters import convert
from .power.defaults import default_emulator
from .power.features import PhysicalFeatures
from .power.matter_power import MatterPower
from .power.nbody.building import nbody_model
from .power.nbody.suites import Suite
from .power.units import convert_units
from .power.wide.spectra import WideSpectra

__all__ = [
    "CorrelationFunction",
    "GalaxyMultipoles",
    "GalaxySpectrum",
    "MatterPower",
    "PhysicalFeatures",
    "ShearCorrelation",
    "ShearSpectrum",
    "SigmaR",
    "Suite",
    "SurveyData",
    "TwoPoint",
    "WideSpectra",
    "convert",
    "convert_units",
    "default_emulator",
    "nbody_model",
]
