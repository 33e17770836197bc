"""The version of emulib."""

__version__ = "0.3.0"
