from pathlib import Path

import numpy as np
import pytest

from emulib.importing import import_runs


@pytest.fixture
def swings(tmp_path, monkeypatch):
    """Imports x(t) = run + t for a table of runs 1 to 4, whose files a test may replace."""
    monkeypatch.chdir(tmp_path)
    t = np.arange(6) / 4
    for run in range(1, 5):
        np.savetxt(f"{run}.txt", np.c_[t, run + t])

    def read(table="sample,a\n1,0.1\n2,0.2\n3,0.3\n4,0.4\n", pattern="{sample}.txt", **options):
        if "\n" in table:
            Path("table.csv").write_text(table)
        usual = {"name": "x", "axis": "t", "units": "m", "k_units": "s"}
        return import_runs("table.csv" if "\n" in table else table, pattern, **usual | options)

    return read
