import runpy

import numpy as np


def test_des_shear_predictions_agree_with_cambs_with_dark_energy_and_feedback(
    root, reference_data, tmp_path
):
    benchmark = runpy.run_path(root / "benchmarks" / "likelihood.py")
    packages = benchmark["install"](reference_data / "des-y1", tmp_path)
    params = {"w": -0.8, "wa": -0.6, "HMCode_logT_AGN": 8.0, "mnu": 0.0}
    ours, _ = benchmark["predictions"](benchmark["likelihood"](packages, params, emulated=True))
    theirs, _ = benchmark["predictions"](
        benchmark["likelihood"](packages, params, emulated=False, kmax=100)
    )
    assert len(ours) == 227
    np.testing.assert_allclose(ours, theirs, rtol=0.005)
