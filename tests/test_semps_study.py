"""The recipes of the SEMPS paper's datasets, and its study with --quick."""

import subprocess
import sys

import numpy as np
import pytest

import emulib

TABLE_1 = {"E38": 38, "ER50": 50, "ER100": 100, "ER1000": 1000}
TABLE_1 |= {f"R{n}-{i + 1}": n for n, count in ((50, 2), (100, 2), (1000, 3)) for i in range(count)}
TABLE_1 |= {f"NR100-{i}": 100 for i in (1, 2, 3)}
TABLE_2 = {
    "h": (0.65, 0.75, 0.7, 0.007),
    "ommh2": (0.121, 0.154, 0.1375, 0.001),
    "ombh2": (0.0219, 0.0231, 0.0225, 0.0001),
    "sigma8": (0.75, 0.84, 0.8, 0.01),
    "ns": (0.9, 1.0, 0.96, 0.01),
    "w0": (-1.1, -0.9, -1.0, 0.03),
}


def test_the_recipes_follow_tables_1_and_2_and_share_no_random_point(root):
    space, nodes, seen = (
        emulib.load("coyote").space,
        emulib.open_dataset(root / "datasets/er100.nc"),
        [],
    )
    low, high, mean, std = np.transpose([TABLE_2[name] for name in space.names])
    for name, samples in TABLE_1.items():
        recipe = emulib.Recipe.read(root / f"datasets/semps-study/{name}.toml")
        points = recipe.design()[:, 0]
        assert (len(points), recipe.space) == (samples, space)
        if name.startswith("E"):
            np.testing.assert_array_equal(
                points[:38].T, [nodes[parameter][:38] for parameter in space.names]
            )
            points = points[38:]
        if name.startswith("N"):
            pulls = (points - mean) / (int(name[-1]) * std)
            np.testing.assert_allclose([pulls.mean(axis=0), pulls.std(axis=0) - 1], 0, atol=0.3)
        elif len(points):
            unit = (points - low) / (high - low)
            assert 0 <= unit.min() < 8 / unit.size
            assert 1 - 8 / unit.size < unit.max() <= 1
        seen.append(points[:, 0])
    assert len(np.unique(np.concatenate(seen))) == sum(map(len, seen))


def test_each_cosmology_has_50_of_100_k_and_20_of_100_z(root):
    data = emulib.generate(root / "datasets/semps-study/R50-1.toml", n=3, workers=1)
    assert np.histogram(data.k, [0, 0.025, 1, 10])[0].tolist() == [10, 50, 40]
    np.testing.assert_allclose(data.z, np.linspace(0, 4, 100))
    known = data.power.notnull()
    assert (known.any("z").sum("k") == 50).all()
    assert (known.any("k").sum("z") == 20).all()
    assert (known.sum(["z", "k"]) == 1000).all()
    assert not known[0].equals(known[1])


@pytest.fixture
def study(root, tmp_path):
    def start(*options):
        command = [sys.executable, root / "examples/semps_study/run.py", "-o", tmp_path, *options]
        return subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )

    return start


def test_the_quick_study_goes_on_after_a_kill_draws_all_and_keeps_the_full_one_out(study, tmp_path):
    pytest.importorskip("camb")
    with study("--quick") as killed:
        first = [killed.stdout.readline() for _ in range(3)]
        killed.kill()
    output = (resumed := study("--quick")).communicate()[0]
    assert resumed.returncode == 0, output[-3000:]
    assert not any(line.split(":")[0] + ":" in output for line in first)
    assert sorted(path.name[0] for path in tmp_path.glob("*.png")) == list("1234567")
    assert "not the paper's experiments" in (tmp_path / "summary.txt").read_text()
    names = ("default", "boosting", "forest", "neighbours")
    sigmas = [
        emulib.open_dataset(tmp_path / f"results/on_r100_{name}.nc").held_out.item()
        for name in names
    ]
    assert sigmas == sorted(sigmas)

    full = study()
    assert "holds a quick study" in full.communicate()[0]
    assert full.returncode == 1


def test_a_folder_of_other_files_is_left_alone(study, tmp_path):
    (tmp_path / "summary.txt").write_text("mine")
    assert "holds other files" in study("--quick").communicate()[0]
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [
        ("summary.txt", "mine")
    ]
