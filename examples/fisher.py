"""A Fisher forecast from `power_gradient`, for a survey of P(k) in three slices of redshift."""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.patches import Ellipse

import emulib

model = emulib.load("hmcode")
fiducial = dict(
    Omega_m=0.31, ombh2=0.0224, h=0.68, ns=0.965, sigma8=0.81, w0=-1.0, wa=0.0, mnu=0.06
)
priors = dict(ombh2=0.0005, h=0.01, ns=0.005, mnu=0.1)

# Each slice has 5 (Gpc/h)^3, and tracers with a known bias of 1 and this density, in (h/Mpc)^3.
z, volume, density = np.array([0.5, 1.0, 1.5]), 5e9, 1e-3
edges = np.linspace(0.01, 0.25, 49)
k = (edges[1:] + edges[:-1]) / 2
modes = volume * np.diff(edges**3) / (6 * np.pi**2)
variance = 2 * (model.power(k, z, h_units=True, **fiducial) + 1 / density) ** 2 / modes

gradient = model.power_gradient(k, z, h_units=True, **fiducial)
names = list(gradient)
slopes = np.array([gradient[name] / np.sqrt(variance) for name in names]).reshape(len(names), -1)
fisher = slopes @ slopes.T + np.diag([priors.get(name, np.inf) ** -2 for name in names])
covariance = np.linalg.inv(fisher)

for name, sigma in zip(names, np.sqrt(np.diag(covariance)), strict=True):
    print(f"{name:8} = {fiducial[name]:7.4f} +- {sigma:.2g}")

figure, panels = plt.subplots(1, 2, figsize=(8, 3.6), layout="constrained")
for panel, pair in zip(panels, [("Omega_m", "sigma8"), ("w0", "wa")], strict=True):
    rows = [names.index(name) for name in pair]
    spreads, axes = np.linalg.eigh(covariance[np.ix_(rows, rows)])
    centre = [fiducial[name] for name in pair]
    angle = np.degrees(np.arctan2(axes[1, 0], axes[0, 0]))
    for chi2 in (6.18, 2.30):
        panel.add_patch(Ellipse(centre, *2 * np.sqrt(chi2 * spreads), angle=angle, alpha=0.35))
    panel.plot(*centre, "k+")
    panel.set(xlabel=pair[0], ylabel=pair[1])
figure.suptitle("68% and 95% regions, with the other parameters marginalised")
figure.savefig("fisher.png", dpi=130)
