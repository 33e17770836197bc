"""Simulators. Each imports its code only when it runs."""

from emulib_backends.simulators.camb import CAMB
from emulib_backends.simulators.ccl import CCL
from emulib_backends.simulators.classy import CLASS
from emulib_backends.simulators.dark_emulator2 import DarkEmulator2
from emulib_backends.simulators.emulated import Emulated
from emulib_backends.simulators.gokunemu import GokuNEmu
from emulib_backends.simulators.program import Program
from emulib_backends.simulators.stored_table import StoredTable
from emulib_backends.simulators.text_columns import TextColumns

__all__ = [
    "CAMB",
    "CCL",
    "CLASS",
    "DarkEmulator2",
    "Emulated",
    "GokuNEmu",
    "Program",
    "StoredTable",
    "TextColumns",
]
