"""A model as a Cobaya theory, in the place of CAMB or beside it."""

from emulib.interfaces.cobaya.theory import MatterPowerTheory

__all__ = ["MatterPowerTheory"]
