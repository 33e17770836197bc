import runpy

import numpy as np


def test_des_predictions_agree_with_cambs_when_only_the_theorys_name_changes(
    root, reference_data, tmp_path
):
    benchmark = runpy.run_path(root / "benchmarks" / "likelihood.py")
    packages = benchmark["install"](reference_data / "des-y1", tmp_path)
    likelihoods = {  # a lower l_max makes them quick to set up
        "shear": {"class": "des_y1.shear", "use_Weyl": True, "l_max": 6000},
        "joint": {"class": "des_y1.joint", "l_max": 6000},
    }
    ours, theirs = (
        benchmark["build"](packages, theory, likelihoods, halofit_version="takahashi")
        for theory in (benchmark["EMULIB"], "camb")
    )
    point = benchmark["draws"](ours, 1)[0] | {"omegam": 0.27, "omegab": 0.05, "As": 2.4e-9}
    found = benchmark["predictions"](ours, point)
    assert [len(values) for values in found.values()] == [227, 457]
    for name, (expected, size) in benchmark["reference"](theirs, point).items():
        errors = np.abs(found[name] - expected) / size
        assert errors.max() < {"shear": 0.003, "joint": 0.01}[name]  # w(theta) crosses zero
