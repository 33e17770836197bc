"""On a file system that refuses flock, as on many clusters. HDF5 calls it too, from C."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import xarray as xr

import emulib

REFUSAL = "#include <errno.h>\nint flock(int file, int how) { errno = 524; return -1; }\n"
WORK = """
import emulib
emulib.save_dataset(emulib.open_dataset("data.nc"), "copy.nc")
emulib.register(emulib.load("model.nc"), "mine")
emulib.generate("recipe.toml", n=2, path="out.nc", workers=1)
"""


@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("cc"), reason="needs Linux and cc")
def test_saving_registering_and_generating_work_without_flock():
    Path("refusal.c").write_text(REFUSAL)
    subprocess.run(["cc", "-shared", "-fPIC", "refusal.c", "-o", "refusal.so"], check=True)
    environment = os.environ | {"LD_PRELOAD": str(Path("refusal.so").absolute())}
    subprocess.run([sys.executable, "-c", WORK], env=environment, check=True)
    data, copy = emulib.open_dataset("data.nc"), emulib.open_dataset("copy.nc")
    xr.testing.assert_identical(copy, data)
    assert list(copy.coords) == list(data.coords)
    assert emulib.load("mine").card.runs == 16
    assert emulib.open_dataset("out.nc").sizes["sample"] == 2
