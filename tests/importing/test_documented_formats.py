"""Runs the command that docs/importing.md gives for each format."""

import re
import shlex
from pathlib import Path

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose

from emulib import open_dataset

K = np.geomspace(0.01, 40, 30)


def spectrum(run, z=0.0):
    return (100 + run) / K / (1 + z) ** 2


def write(path, *columns, **style):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    np.savetxt(path, np.column_stack(columns), **style)


def write_params(*names):
    rows = [f"{name},{0.2 + 0.1 * i}\n" for i, name in enumerate(names)]
    Path("params.csv").write_text("sample,Omega_m\n" + "".join(rows))


@pytest.fixture
def documented(root, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(title):
        section = (root / "docs/importing.md").read_text().split(f"### {title}\n")[1]
        for command in (
            re.search(r"```sh\n(.*?)```", section, re.DOTALL)[1].replace("\\\n", "").splitlines()
        ):
            words = shlex.split(command)[1:]
            status, _, err = cli(*words)
            assert status == 0, err
        return open_dataset(words[words.index("-o") + 1])

    return run


def test_camb_files_get_the_redshifts_of_their_suffixes(documented):
    write_params("a", "b")
    for run, name in enumerate("ab"):
        for suffix, z in (("", 1), ("_2", 0)):
            write(
                f"{name}_matterpower{suffix}.dat",
                K,
                spectrum(run, z),
                fmt="%15.7E",
                header="   k/h    P",
            )
    assert_allclose(
        documented("CAMB").power.sel(sample="b"), [spectrum(1), spectrum(1, 1)], rtol=1e-6
    )


def test_a_real_camb_file_is_read_whole(documented, reference_data):
    real = reference_data / "formats/camb-z99/cambv2_matterpow_99.dat"
    write_params("a")
    for name in ("a_matterpower.dat", "a_matterpower_2.dat"):
        Path(name).symlink_to(real)
    assert_allclose(documented("CAMB").power[0, 0], np.loadtxt(real)[:, 1])


def test_real_class_files_state_their_units_and_redshift(documented, reference_data):
    folder = reference_data / "formats/class"
    write_params("a", "b")
    for name in "ab":
        Path(f"{name}_z1_pk_nl.dat").symlink_to(folder / "model1_nl_pk.dat")
        Path(f"{name}_z1_pk.dat").symlink_to(folder / "model1_pk.dat")
    data = documented("CLASS")
    assert (data.z.values.tolist(), data.k.units, data.power.units) == ([0], "h/Mpc", "(Mpc/h)^3")
    linear = np.log(np.loadtxt(folder / "model1_pk.dat"))
    assert_allclose(
        data.power_linear[0, 0], np.exp(np.interp(np.log(data.k), *linear.T)), rtol=5e-3
    )


@pytest.mark.parametrize(
    "names", [["{}_00_z1_", "{}_00_z2_"], ["{}00_"], ["{}00_z1_"], ["{}_z1_"], ["{}_"]]
)
def test_class_files_are_found_with_or_without_a_counter_and_an_index(documented, names):
    write_params("run_1", "run_10")
    for run, sample in enumerate(["run_1", "run_10"]):
        for z, name in enumerate(names):
            header = f"Matter power spectrum P(k) at redshift z={z}\n1:k (h/Mpc)  2:P (Mpc/h)^3"
            for factor, ending in enumerate(["pk.dat", "pk_nl.dat", "pk_cb.dat", "pk_cb_nl.dat"]):
                write(
                    name.format(sample) + ending, K, (1 + factor) * spectrum(run, z), header=header
                )
    data = documented("CLASS").sel(sample="run_10")
    assert_allclose(data.power_linear, [spectrum(1, z) for z in range(len(names))])
    assert_allclose(data.power, 2 * data.power_linear)


def test_cosmicemu_keeps_the_redshift_as_a_parameter(documented):
    rows = [[0.13 + i / 1000, 0.022, 0.8, 0.7, 0.96, -1, 0, 0, i / 10] for i in range(12)]
    np.savetxt("xstar.dat", rows)
    for i in range(12):
        write(f"EMU{i}.txt", K, spectrum(i), fmt="%f", newline=" \n")
    data = documented("CosmicEmu")
    assert data.power.dims == ("sample", "k")
    assert_allclose(data.z, np.arange(12) / 10)
    assert_allclose(data.power, [spectrum(i) for i in range(12)], rtol=1e-6)


def test_quijote_pairs_row_i_with_folder_i(documented, reference_data):
    table = reference_data / "formats/quijote-lh/latin_hypercube_params.txt"
    Path(table.name).symlink_to(table)
    for i in range(2000):
        (folder := Path(f"Pk/matter/latin_hypercube/{i}")).mkdir(parents=True)
        (folder / "Pk_m_z=0.5.txt").write_text(f"0.1\t{i + 1}\n0.5\t1\n2\t1\n")
    data = documented("Quijote")
    assert_allclose(data.sigma8, np.loadtxt(table)[:, 4])
    assert_allclose(data.power[:, 0, 0], np.arange(2000) + 1)


def test_camels_keeps_its_feedback_parameters_and_not_its_seed(documented, reference_data):
    table = reference_data / "formats/camels/CosmoAstroSeed_IllustrisTNG_L25n256_LH.txt"
    Path(table.name).symlink_to(table)
    for i in range(1000):
        (folder := Path(f"Pk/IllustrisTNG/L25n256/LH/LH_{i}")).mkdir(parents=True)
        (folder / "Pk_m_z=0.00.txt").write_text(f"1\t{i + 1}\n5\t1\n")
    run = documented("CAMELS").sel(sample="LH_2")
    assert (run.A_SN1, run.sigma8, run.power[0, 0]) == (0.70613, 0.753, 3)
    assert "seed" not in run.coords


def test_van_daalen_blocks_become_redshifts_in_old_and_new_files(documented):
    write_params("AGN", "REF_L400N1024")
    header = " z  k [h/Mpc]  P(k) [(Mpc/h)^3]  Delta^2(k)"
    for run, (name, comment, order) in enumerate(
        [("AGN", "%", (0, 1)), ("REF_L400N1024", "#", (1, 0))]
    ):
        k, power = np.tile(K, 2), np.concatenate([spectrum(run, z) - 99 * (K > 20) for z in order])
        columns = np.repeat(order, len(K)), k, power, k**3 * power / (2 * np.pi**2)
        write(
            f"powtable_{name}.dat", *columns, header=header, comments=comment, delimiter=" \t"[run]
        )
    Path("powtable_DMONLY.dat").touch()
    expected = [[spectrum(run, z)[K <= 10] for z in (0, 1)] for run in (0, 1)]
    assert_allclose(documented("van Daalen").power, expected)


def test_abacus_keeps_the_cosmologies_with_one_light_neutrino(documented, reference_data):
    Path("cosmologies.csv").symlink_to(reference_data / "formats/abacus/abacus_cosmologies.csv")
    for i in (0, 2, 19, 181):
        write(f"power/abacus_cosm{i:03}_z0.500.txt", K, spectrum(i))
    data = documented("AbacusSummit")
    assert data["sample"].values.tolist() == ["abacus_cosm000", "abacus_cosm002", "abacus_cosm181"]
    assert_allclose(data.w0, [-1, -0.7, -0.91])
    assert_allclose(data.power[2, 0], spectrum(181))


def test_cosmopower_archives_are_unlogged(documented):
    names = ["omega_b", "omega_cdm", "h", "n_s", "ln10^{10}A_s", "c_min", "eta_0", "z"]
    points = np.random.default_rng(0).uniform(0.4, 0.9, size=(8, 5))
    np.savez("class_linear_params.npz", **dict(zip(names, points, strict=True)))
    np.savez(
        "class_linear_logpower.npz", modes=K, features=np.log10([spectrum(i) for i in range(5)])
    )
    data = documented("CosmoPower")
    assert_allclose([data.logA, data.z], points[[4, 7]])
    assert_allclose(data.power_linear[3], spectrum(3))


def test_goku_has_its_six_redshifts_and_its_box(documented, reference_data):
    for path in (reference_data / "goku-wide").iterdir():
        Path(path.name).symlink_to(path)
    data = documented("Goku")
    assert data.power.shape == (564, 6, 64)
    assert_allclose(data.wa.attrs["range"], [-3, 0.5])
    assert_allclose(data.k, 10 ** np.loadtxt("kf.txt"))
    assert_allclose(data.power.sel(z=0.5), 10 ** np.loadtxt("z0.5/train_output_fidelity_0.txt"))


def test_mf_box_is_read_from_one_hdf5_file(documented, reference_data):
    path = reference_data / "mf-box/dmo_24_res512box256/cc_emulator_powerspecs.hdf5"
    Path(path.name).symlink_to(path)
    data = documented("MF-Box")
    with h5py.File(path) as file:
        assert_allclose(data.power, file["powerspecs"][()][..., file["kfmpc"][()] <= 6.4])
        assert_allclose(data.h, file["hubble"])
    assert_allclose(data.h.attrs["range"], [0.61, 0.73])
