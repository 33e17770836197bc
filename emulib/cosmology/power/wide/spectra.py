"""Spectra over very wide priors, as products of factors that are each easy to learn."""

import attrs
import numpy as np

from emulib.cosmology.power.wide.factors import stretched_spline
from emulib.cosmology.power.wide.inputs import BOOSTED, LINEAR
from emulib.cosmology.power.wide.product import SpectrumProduct
from emulib.cosmology.power.wide.suitability import check_suitable
from emulib.cosmology.theory.linear_theory import PIVOT
from emulib.data.table import Table
from emulib.progress import track


@attrs.define(eq=False)
class WideSpectra(SpectrumProduct):
    """Emulates what the simulator `camb` computes, over ranges too wide for one network.

    A non-linear spectrum is the linear one times a boost, each from a learner of its own. Both run
    along k times the sound horizon, in which the baryon wiggles keep still. The amplitude, the
    tilt, the curvature's factor and most of the growth come from formulae, so the learners see
    only what is left. Redshifts past 5 have further learners, which other calls skip.

    A run may lack some outputs, or the redshifts past 5. Wrap it in `MatterPower`.

    Parameters
    ----------
    linear : Learner
        For the linear spectrum.
    boost : Learner
        For the ratio of each non-linear spectrum to it.
    small : Learner
        For As or sigma8, `rdrag`, sigma8(z), f sigma8, and the cold and Weyl spectra's ratios.
    teacher : Learner
        It learns each linear quantity from the runs, and `linear` or `small` then learns from it. A
        Gaussian process needs fewer runs than a network, but is slower to call.
    lessons : int
        The size of the distillation set: the number of points at which the teacher predicts.
    components : int
        The most for the linear spectrum, and for each boost.
    halofit : bool
        Whether `power` is CAMB's Halofit, which jumps to the linear spectrum at low amplitudes.

    Examples
    --------
    >>> learners = NeuralNetwork((96, 96)), NeuralNetwork((128,) * 3), NeuralNetwork((48, 48))
    >>> model = MatterPower(WideSpectra(*learners, GaussianProcess()))
    >>> model.fit("runs.nc", test="other-runs.nc")
    """

    name = "wide_spectra"

    def learn(self, table: Table) -> None:
        from emulib.cosmology.power.wide.learning import Learning

        self._check_single_fidelity(table)
        check_suitable(table)
        self.spline = stretched_spline(self.output(LINEAR).axes[1])
        self.ramp = self.spline.coefficients(np.log(self.spline.axis.values / PIVOT), 0)
        self.factors, self.early = {}, {}
        learning = Learning(self, table)
        for output in track(table.outputs, "fitting"):
            name = output.name
            if name in BOOSTED:
                self.factors[name], self.switch = learning.boost(name)
            elif output.axes:
                self.factors[name] = learning.evolving(name, early=False)
                if not learning.is_late.all():
                    self.early[name] = learning.evolving(name, early=True)
            elif name == "rdrag":
                self.factors[name] = learning.rdrag()
        self.factors["amplitude"] = learning.amplitude()
        spectra = [name for name in (LINEAR, "power") if name in self.factors]
        self.difficulty = {name: learning.difficulty(name) for name in spectra}
