"""The matter power spectrum inside the Core Cosmology Library."""

from emulib.interfaces.ccl.spectrum import PowerSpectrum

__all__ = ["PowerSpectrum"]
