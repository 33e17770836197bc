from .likelihood import SurveyLikelihood
from .theory import MatterPowerTheory

__all__ = ["MatterPowerTheory", "SurveyLikelihood"]
