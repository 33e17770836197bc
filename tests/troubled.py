"""A simulator that fails on demand, and ways to watch the processes that run it."""

import ctypes
import os
import signal
import sys
import time
from pathlib import Path

import attrs
import numpy as np
import psutil

import emulib

T = np.linspace(0, 1, 6)


def truth(data):
    a, b = data["a"].values[:, None], data["b"].values[:, None]
    return np.exp(a * T) * b


@attrs.frozen
class Troubled(emulib.Simulator):
    """y = b exp(a t). Each run leaves a file `PID-a` in `folder`.

    While a file named for a trouble is there, runs with `a` above the number in it meet that
    trouble.
    """

    name = "troubled"
    space = emulib.ParameterSpace({"a": (0, 1), "b": (1, 2)})
    outputs = (emulib.Output("y", [emulib.Axis("t", T)], log=True),)
    cheap = ("b",)
    folder: str = attrs.field(converter=str)

    def run(self, a, b):
        (Path(self.folder) / f"{os.getpid()}-{a!r}").touch()
        y = np.exp(a * T) * b
        if self._meets("raise", a):
            raise ValueError("no convergence")
        if self._meets("segfault", a):
            ctypes.string_at(0)
        if self._meets("exit", a):
            print("giving up", file=sys.stderr)
            sys.exit(4)
        if self._meets("kill", a):
            os.kill(os.getpid(), signal.SIGKILL)
        if self._meets("hang", a):
            (Path(self.folder) / f"hung{os.getpid()}").touch()
            ctypes.PyDLL(None).sleep(600)  # holds the GIL, as compiled codes do
        if self._meets("nan", a):
            y[2] = np.nan
        return {"y": y}

    def _meets(self, trouble, a):
        path = Path(self.folder) / trouble
        return path.exists() and a > float(path.read_text())

    def cause(self, trouble, above):
        (Path(self.folder) / trouble).write_text(str(above))

    def mend(self, trouble):
        (Path(self.folder) / trouble).unlink()

    def started(self):
        """The process and the value of `a` of each run so far."""
        pairs = (path.name.split("-", 1) for path in Path(self.folder).glob("[0-9]*-*"))
        return [(int(pid), float(a)) for pid, a in pairs]

    def hung(self):
        return [int(path.name.removeprefix("hung")) for path in Path(self.folder).glob("hung*")]

    def all_ended(self):
        return not any(alive(pid) for pid, _ in self.started())

    def recipe_file(self, samples=4, top=""):
        path = Path(self.folder) / "recipe.toml"
        path.write_text(
            f'samples = {samples}\n{top}\nsampler = {{name = "sobol"}}\n'
            f'simulator = {{name = "troubled", folder = "{self.folder}"}}\n'
        )
        return path


def alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def wait_for(condition):
    """What `condition` gives, once that is true. The limit keeps a broken test from hanging."""
    for _ in range(6000):
        if found := condition():
            return found
        time.sleep(0.02)
    raise AssertionError("the condition never held")
