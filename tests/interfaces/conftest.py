import sys

import pytest


@pytest.fixture(autouse=True)
def cambs_default_accuracy():
    """CCL leaves CAMB's global accuracy lowered, and CAMB is what these tests compare with."""
    if sys.modules.get("camb"):
        sys.modules["camb"].config.AccuracyTarget = 1
