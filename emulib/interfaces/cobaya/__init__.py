"""A model as a Cobaya theory, in the place of CAMB or beside it; and a survey's likelihood."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
