import numpy as np
import pytest

import emulib

RECIPE = """samples = 4
seed = 3
[simulator]
name = "camb"
[sampler]
name = "sobol"
[ranges]
Omega_m = [0.2, 0.4]
logA = [2.9, 3.1]
[fixed]
ombh2 = 0.022
H0 = 70
ns = 0.96
[grid]
z = [0, 1]
k = [{from = 0.01, to = 1, n = 3, log = true}, {from = 1, to = 3, n = 3}]
"""


@pytest.fixture
def read(tmp_path):
    def read(text):
        (path := tmp_path / "recipe.toml").write_text(text)
        return emulib.Recipe.read(path)

    return read


def test_a_recipe_sets_the_space_the_grid_and_the_seed(read):
    recipe = read(RECIPE)
    assert recipe.space.names == ("Omega_m", "logA")
    assert (recipe.space.fixed["H0"], recipe.space.fixed["mnu"], recipe.sampler.seed) == (70, 0, 3)
    np.testing.assert_allclose(recipe.simulator.k, [0.01, 0.1, 1, 2, 3])


def test_given_points_are_found_beside_the_recipe_and_set_the_number_of_runs(read, tmp_path):
    design = read(RECIPE)
    emulib.save_dataset(design.sampler.sample(design.space, 3), tmp_path / "points.nc")
    recipe = read(
        RECIPE.replace("samples = 4", "").replace('"sobol"', '"given"\ntable = "points.nc"')
    )
    np.testing.assert_array_equal(recipe.design(), design.design()[:3])


def test_a_recipe_takes_what_it_lacks_from_the_file_that_it_extends(read, tmp_path):
    (tmp_path / "base.toml").write_text(RECIPE)
    recipe = read('extends = "base.toml"\nsamples = 9\n[sampler]\nname = "uniform"')
    assert (recipe.samples, recipe.sampler.name, recipe.sampler.seed) == (9, "uniform", 3)
    assert recipe.simulator == read(RECIPE).simulator


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ('"recipe.toml"', "only one level"),
        ('"absent.toml"', "own folder"),
        ('"../base.toml"', "own folder"),
        ("3", "own folder"),
        ('"broken.toml"', "in broken.toml, which it extends"),
    ],
)
def test_a_file_that_cannot_be_extended_is_named(read, tmp_path, name, message):
    (tmp_path / "broken.toml").write_text("samples =")
    with pytest.raises(emulib.SettingError, match=message):
        read(f"extends = {name}")


def test_every_draw_of_the_hmcode_recipe_meets_its_constraints(root):
    recipe = emulib.Recipe.read(root / "datasets" / "hmcode.toml")
    assert recipe.space.contains(recipe.design().reshape(-1, len(recipe.space))).all()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("samples = 4", "sample = 4", "no key 'sample'"),
        ("samples = 4", "", "needs 'samples'"),
        ("samples = 4", "samples = ", "line 1"),
        ("seed = 3", "constraints = {high = 1}", r"\[\[constraints\]\]"),
        ('name = "camb"', "", "the simulator needs a name, one of: camb"),
        ('"camb"', '"cmab"', "no simulator called 'cmab'"),
        ('"camb"', '"camb"\nk_max = 5', "no setting 'k_max'"),
        ('"camb"', '"camb"\nz = [2]', "z is given twice"),
        ('"sobol"', '"sobol"\nseed = 1', "the seed is given twice"),
        ("[0.2, 0.4]", "[0.4, 0.2]", "the range of Omega_m"),
        ("Omega_m", "omega_m", "ambiguous"),
        ("ns = 0.96", "", "a range or a value for ns"),
        ("z = [0, 1]", "z = {from = 0, to = 1}", "a span of z needs 'n'"),
        ("z = [0, 1]", "z = [1, 1]", "repeats the value 1"),
    ],
)
def test_a_mistake_is_named_with_its_file(read, old, new, message):
    with pytest.raises(emulib.SettingError, match=rf"recipe\.toml: .*{message}"):
        read(RECIPE.replace(old, new))
