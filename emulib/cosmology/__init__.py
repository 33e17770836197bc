"""The matter power spectrum, its parameters and units, and the observables that follow."""

import lazy_loader

# Each name in __init__.pyi is imported on first use, so that a prediction pays for no more than it
# needs.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
