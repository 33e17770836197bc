"""The matter power spectrum: parameter spellings, units, physical features, `MatterPower` and observables."""

import lazy_loader

# Each name in __init__.pyi is imported on first use, so that a prediction pays for no more than it
# needs.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
