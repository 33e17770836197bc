"""A learner of your own. It is also a plug-in:

emulib train DATA.nc -o MODEL.nc --learner rbf --plugin examples/custom_learner.py
"""

from pathlib import Path

import attrs
import numpy as np

import emulib


@attrs.define
class RadialBasis(emulib.Learner):
    """Interpolation with the multiquadrics of Hardy (1971)."""

    name = "rbf"  # what files and the command line call it
    width: float = 5.0  # a setting: saved as JSON
    centres: np.ndarray = attrs.field(init=False, repr=False)  # learned: saved as arrays
    weights: np.ndarray = attrs.field(init=False, repr=False)

    def basis(self, x):
        """Each centre's function at each row of x, (rows, centres)."""
        squared_distances = ((x[:, None] - self.centres) ** 2).sum(axis=2)
        return np.sqrt(self.width**2 + squared_distances)

    def fit(self, x, y):
        self.centres = x
        self.weights = np.linalg.lstsq(self.basis(x), y, rcond=1e-12)[0]
        return self

    @emulib.formula  # compiled, differentiated exactly, and traced by JAX
    def predict(self, x):
        return self.basis(x) @ self.weights


if __name__ == "__main__":
    from emulib.cosmology import MatterPower

    emulib.testing.check_learner(RadialBasis())
    datasets = Path(__file__).parent.parent / "datasets"
    model = MatterPower(emulib.ReducedBasis(RadialBasis())).fit(datasets / "er100.nc")
    print(emulib.validate(model, datasets / "r100.nc"))
