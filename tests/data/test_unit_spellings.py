import pytest

from emulib.data.units import factor, match
from emulib.errors import UnitError

SPELLINGS = {
    "(Mpc/h)^3": [
        "h\u207b\xb3 Mpc\xb3",
        "h^(-3) Mpc^3",
        "Mpc^3/(h^3)",
        "Mpc3/h3",
        "(Mpc/h)3",
        "(Mpc/h)**3",
        "[Mpc/h]^3",
        "h-3Mpc3",
        "Mpc^3 h^-3",
        "(h^-1 Mpc)^3",
        "(cMpc/h)\xb3",
        r"$h^{-3}\,\mathrm{Mpc}^{3}$",
        r"$\left({\rm Mpc}/h\right)^3$",
        r"\frac{Mpc^{3}}{h^3}",
    ],
    "h/Mpc": [
        "$h$ Mpc^-1",
        "hMpc-1",
        "Mpc^-1 h",
        "h\xa0Mpc^{\u22121}",
        "h.Mpc-1",
        "h * Mpc**-1",
        "(Mpc/h)^-1",
        "1/(Mpc/h)",
        r"h\,{\rm Mpc}^{-1}",
        r"h\mathrm{Mpc}^{-1}",
        "h Mpc$^{-1}$",
    ],
    "1/Mpc": ["Mpc-1", "/Mpc", "Mpc\u207b\xb9", "1 / Mpc"],
    "Mpc^3": ["Mpc3", "Mpc**3"],
    "Msun/h": [r"$h^{-1} M_\odot$", r"\mathrm{M}_{\odot}/h", "M_sun/h", "solMass/h"],
    "km/s/Mpc": ["km s-1 Mpc-1", "km/(s Mpc)"],
    "1": ["", "dimensionless"],
}


@pytest.mark.parametrize("unit", SPELLINGS)
def test_every_spelling_of_a_unit_is_that_unit(unit):
    found = {text: factor(text, unit) for text in SPELLINGS[unit]}
    assert found == dict.fromkeys(found, 1)


@pytest.mark.parametrize(
    ("stated", "wanted", "expected"),
    [
        ("h/kpc", "h/Mpc", 1000),
        ("(Gpc/h)^3", "(Mpc/h)^3", 1e9),
        ("ckpc/h", "Mpc/h", 1e-3),
        ("1e10 Msun/h", "Msun/h", 1e10),
        ("10^{10} Msun/h", "Msun/h", 1e10),
        ("meV", "eV", 1e-3),
        ("h", "min", 60),
        ("deg", "arcmin", 60),
        ("%", "1", 0.01),
        ("any text at all", "any text at all", 1),
        ("h/Mpc", "1/Mpc", None),
        ("Mpc/h^3", "(Mpc/h)^3", None),
        ("deg", "1", None),
        ("degC", "K", None),
    ],
)
def test_the_factor_between_two_units(stated, wanted, expected):
    assert factor(stated, wanted) == expected


@pytest.mark.parametrize("text", ["widgets", "h/mpc", "Mpc^", "m # s", "1,5 m", "0 m", "9^9^9^9"])
def test_text_that_is_no_unit_is_named(text):
    with pytest.raises(UnitError, match="can't be read as a unit") as error:
        factor(text, "m")
    assert error.value.text == text


def test_a_unit_is_matched_with_the_known_one_of_its_kind():
    assert match("kpc^-1", ["h/Mpc", "1/Mpc"]) == ("1/Mpc", 1000)
    assert match("s", ["h/Mpc", "1/Mpc"]) is None


@pytest.mark.parametrize(
    "unit", ["Jy", "MJy/sr", "Angstrom", "solLum", "R_sun", "M_earth", "jupiterRad", "AU", "uas"]
)
def test_astronomers_units_have_astropys_values(unit):
    from astropy import units

    si = (1 * units.Unit(unit)).si
    assert factor(unit, si.unit.to_string()) == pytest.approx(si.value, rel=1e-9, abs=0)
