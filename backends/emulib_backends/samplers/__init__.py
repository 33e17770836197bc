"""Samplers: ways to choose the points to simulate.

In a recipe they are `sobol`, `latin_hypercube`, `uniform`, `normal`, `edges`, `given` and `join`.
Each takes a `seed`, and `within`: a table of smaller ranges or fewer options.
"""

from emulib_backends.samplers.edges import Edges
from emulib_backends.samplers.given import Given
from emulib_backends.samplers.join import Join
from emulib_backends.samplers.latin_hypercube import LatinHypercube
from emulib_backends.samplers.normal import Normal
from emulib_backends.samplers.sobol import Sobol
from emulib_backends.samplers.uniform import Uniform

__all__ = ["Edges", "Given", "Join", "LatinHypercube", "Normal", "Sobol", "Uniform"]
