"""Emulate the tomographic shear spectrum itself, and test the emulator on new cosmologies."""

import numpy as np

import emulib
from emulib.cosmology import ShearSpectrum
from emulib_backends.learners import GaussianProcess
from emulib_backends.samplers import Sobol, Uniform

z = np.linspace(0, 3, 301)
nz = [z * np.exp(-0.5 * ((z - mean) / 0.2) ** 2) for mean in (0.5, 0.9, 1.3)]
space = emulib.ParameterSpace(
    {"Omega_m": (0.22, 0.4), "S8": (0.7, 0.9), "w0": (-1.3, -0.7), "logT_AGN": (7.3, 8.3)},
    fixed={"ombh2": 0.0224, "h": 0.68, "ns": 0.965, "mnu": 0.06},
)
shear = ShearSpectrum("hmcode", z, nz, ell=np.geomspace(20, 3000, 30), space=space)

runs = emulib.generate(shear, Sobol(seed=0), 64)
others = emulib.generate(shear, Uniform(seed=1), 20)
model = emulib.ReducedBasis(GaussianProcess()).fit(runs, test=others)
print(model)
prediction = model.predict(Omega_m=0.31, S8=0.8, w0=-1, logT_AGN=7.8, i=0, j=2, ell=[100, 1000])
print(prediction.shear.values)
model.save("shear.nc", overwrite=True)
