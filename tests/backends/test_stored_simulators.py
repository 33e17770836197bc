import numpy as np
import pytest

import emulib
from emulib.testing import check_simulator
from emulib_backends.samplers import Given, Sobol
from emulib_backends.simulators import Emulated, StoredTable
from toys import swings


def test_a_stored_table_returns_its_own_runs_and_no_others():
    data = swings(8)
    table, point = (
        StoredTable(data),
        {"omega": float(data.omega[3]), "damping": float(data.damping[3])},
    )
    check_simulator(table, point)
    assert np.array_equal(emulib.generate(table, Given(data), 8).x, data.x)
    between = StoredTable(data, {"t": [float(data.t[:2].mean())]}).simulate(**point)
    assert between.x.item() == pytest.approx(float(data.x[3, :2].mean()))
    with pytest.raises(emulib.DomainError, match="no run at"):
        table.simulate(omega=1.5, damping=0.2)


def test_a_fitted_emulator_is_a_simulator_on_any_grid_inside_its_own():
    simulator = Emulated("coyote", {"z": [0.3], "k": [0.1, 1]})
    check_simulator(simulator)
    data = emulib.generate(simulator, Sobol(), 3)
    expected = simulator.model.power(
        [0.1, 1], [0.3], **{name: data[name].values for name in simulator.space.names}
    )
    np.testing.assert_allclose(data.power, expected, rtol=1e-5)
    with pytest.raises(emulib.DomainError, match="k=20"):
        Emulated("coyote", {"k": [1, 20]})


def test_the_recipe_of_semps_gives_its_committed_training_set(root):
    data = emulib.generate(root / "datasets/semps.toml", n=5)
    assert (data.power.count(["z", "k"]) == 20 * 50).all()
    np.testing.assert_allclose(
        data.power, emulib.open_dataset(root / "datasets/semps.nc").power[:5], rtol=1e-12
    )


def test_the_recipe_of_coyote_gives_its_training_set(root):
    data = emulib.generate(root / "datasets/coyote.toml", n=3)
    np.testing.assert_array_equal(
        data.power, emulib.open_dataset(root / "datasets/sobol512.nc").power[:3]
    )
