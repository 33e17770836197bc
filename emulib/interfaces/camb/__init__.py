"""A model behind the interface of CAMB's matter power interpolator. It does not need CAMB."""

from emulib.interfaces.camb.interpolator import PowerInterpolator

__all__ = ["PowerInterpolator"]
