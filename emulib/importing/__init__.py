"""Turns a parameter table and a user's own files into a dataset. See docs/importing.md."""

from emulib.importing.assembly import import_runs
from emulib.importing.options import Options
from emulib.importing.points import read_points

__all__ = ["Options", "import_runs", "read_points"]
