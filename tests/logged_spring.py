"""A simulator that logs its calls. It stands apart, since each worker imports its module."""

from pathlib import Path

import attrs
import numpy as np

import emulib

T = np.linspace(0, 6, 12)


def curve(omega, damping, size=1.0):
    return size * np.exp(-damping * T) * np.cos(omega * T)


@attrs.frozen
class Spring(emulib.Simulator):
    log: str
    space = emulib.ParameterSpace({"omega": (1, 2), "damping": (0.1, 0.5), "size": (0.5, 2)})
    outputs = (emulib.Output("x", [emulib.Axis("t", T)]),)

    def run(self, omega, damping, size):
        with Path(self.log).open("a") as file:
            print(omega, file=file)
        if damping > 0.45:
            raise RuntimeError("too stiff")
        return {"x": curve(omega, damping, size)}
