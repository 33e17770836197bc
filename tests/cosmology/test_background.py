import camb
import jax
import numpy as np
import pytest

import emulib
from emulib.cosmology import convert
from emulib.cosmology.theory import background

Z = np.array([1e-6, 0.3, 2.5, 20, 400, 1100, 1e5])
PLAIN = dict(Omega_m=0.31, ombh2=0.0224, h=0.68, mnu=0.06)
SPLITS = {
    "equal": {"num_massive_neutrinos": 3},
    "single": {"num_massive_neutrinos": 1},
    "normal": {"neutrino_hierarchy": "normal"},
}


def by_camb(c):
    """H, the comoving distance and the angular diameter distance."""
    settings = camb.set_params(
        **{name: c[name] for name in ("H0", "ombh2", "omch2", "mnu", "nnu", "omk", "wa")},
        **(SPLITS[c["mass_split"]] if c["mnu"] else {"num_massive_neutrinos": 0}),
        w=c["w0"],
        dark_energy_model="ppf",
    )
    found = camb.get_background(settings, no_thermo=True)
    calls = found.hubble_parameter, found.comoving_radial_distance, found.angular_diameter_distance
    return [call(Z) for call in calls]


def whole(**given):
    return convert(**dict(w0=-1, wa=0, omk=0, nnu=3.044, mass_split="equal") | given)


@pytest.mark.parametrize("split", SPLITS)
@pytest.mark.parametrize(
    "change",
    [
        {},
        {"mnu": 0},
        {"mnu": 0.003, "omk": 0.1},
        {"mnu": 0.07, "omk": -0.1, "nnu": 4},
        {"mnu": 0.6, "Omega_m": 0.1, "nnu": 2.5, "w0": -2, "wa": 1.6, "omk": -0.1},
        {"mnu": 0.2, "Omega_m": 0.9, "w0": 0.2, "wa": -3, "omk": 0.1},
    ],
)
def test_the_background_is_that_of_camb(split, change):
    c = whole(**PLAIN | change, mass_split=split)
    row = background.one_row(c)
    chi = background.comoving_distance(row, Z)
    ours = (
        299792.458 * background.hubble_rate(row, Z),
        chi,
        background.transverse(row, chi) / (1 + Z),
    )
    np.testing.assert_allclose(np.vstack(ours), by_camb(c), rtol=1e-4)


def test_any_model_has_the_background_of_its_cosmology(engine):
    model, given = emulib.load("hmcode@1"), PLAIN | {"w0": -0.8}
    calls = model.hubble, model.comoving_distance, model.angular_diameter_distance
    for call, expected in zip(calls, by_camb(whole(**given)), strict=True):
        np.testing.assert_allclose(call(Z, **given), expected, rtol=1e-4)
        np.testing.assert_allclose(call(Z, **given, As=2e-9, ns=0.96), expected, rtol=1e-4)
        assert call(Z[:3], **given | {"h": [[0.6], [0.7]]}).shape == (2, 1, 3)
    assert model.comoving_distance(0, **given) == 0
    assert model.hubble(0, **given) == pytest.approx(68, rel=1e-12)


def test_the_slope_of_the_distance_under_jax_is_the_hubble_distance():
    model = emulib.load("hmcode@1")
    with jax.enable_x64(True):
        slope = jax.grad(lambda z: model.comoving_distance(z, **PLAIN))(1.5)
    assert slope == pytest.approx(299792.458 / model.hubble(1.5, **PLAIN), rel=1e-5)


@pytest.mark.parametrize(
    ("z", "change", "message"),
    [(-0.1, {}, "z=-0.1 is outside"), (np.nan, {}, "z=nan"), (1, {"h": 1.5}, "outside")],
)
def test_the_background_is_refused_outside_the_domain(z, change, message, engine):
    with pytest.raises(emulib.DomainError, match=message):
        emulib.load("hmcode@1").hubble(z, **PLAIN | change)
