"""The shipped analyses' files, and a point of KiDS-1000 at which the official pipeline was run."""

import numpy as np

JOINT = "des-y3/DES-Y3_xipm_and_KiDS-1000_COSEBIs_2.0_300.0.fits"
FILES = {
    "kids-1000-xi": "kids-1000/xipm.fits",
    "kids-1000-bands": "kids-1000/bp.fits",
    "kids-1000-cosebis": "kids-1000/cosebis.fits",
    "des-y1-3x2pt": "des-y1/sacc_data.hdf5",
    "des-y3-shear": JOINT,
    "des-y3-kids-1000": JOINT,
}

# Predictions/iterated_cov_MAP_BlindC in KiDS-WL/Cat_to_Obs_K1000_P1: the band powers' best fit.
BANDS = dict(ombh2=0.022492, omch2=0.123356, h=0.695022, ns=0.901206, sigma8=0.761998)
BANDS |= dict(A_baryon=3.12998, A_IA=1.06632)
SHIFTS = [0.00203, 0.01013, -0.0204, -0.01413, 0.00527]
BANDS_CHI_SQUARED = 152.8

# The test point of examples/des-y3_and_kids-1000.ini in CosmoSIS's standard library.
BOTH = dict(omch2=0.11813, ombh2=0.025939, h=0.766655, ns=0.90077, S8=0.756746, mnu=0.077407)
WHITE_MEAN = [0.0, -0.181, -1.110, -1.395, 1.265]
BOTH_LOG_LIKELIHOOD = -199.40


def white_shifts(surveys):
    """`SHIFTS`, as the standard normal variables that a framework samples."""
    factor = np.linalg.cholesky(np.loadtxt(surveys / "kids-1000/SOM_cov_multiplied.asc"))
    values = np.linalg.solve(factor, SHIFTS) - WHITE_MEAN
    return {f"dz_sources_{i}_white": float(value) for i, value in enumerate(values)}
