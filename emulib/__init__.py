"""emulib turns an expensive simulation into a fast function that knows its own error and limits."""

import lazy_loader

# Each name in __init__.pyi is imported on first use, so that a prediction pays for no more than it
# needs.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
