"""The simulated events, and the rates and luminosities that follow from a selection of them."""

from pathlib import Path

import attrs
import numpy as np
import pandas as pd
from scipy.stats import chi2

FOLDER = Path(__file__).parent
FEATURES = ["electrons", "muons", "taus", "jets", "min_angle", "missing_pt", "jet_et"]
SHARES = {"training": 0.4, "validation": 0.3, "test": 0.3}
FEWEST_EVENTS = 10
"""A rate needs so many simulated events, or their worth if weights differ: an error of 30%."""


def read():
    """The samples, and the training, validation and test parts of the triggered events.

    An event's `weight` is in pb, such that each part stands for the whole cross-section.
    """
    samples = pd.read_csv(FOLDER / "samples.csv", index_col="sample")
    events = pd.read_csv(FOLDER / "events.csv.gz")
    events["sample"] = pd.Categorical(events["sample"], samples.index)
    events["top"] = events["sample"] == "top"
    samples["triggered"] = events["sample"].value_counts()
    lots = np.random.default_rng(0).choice(list(SHARES), len(events), p=list(SHARES.values()))
    return samples, [
        Part(events[lots == name], samples.cross_section_pb / (share * samples.generated))
        for name, share in SHARES.items()
    ]


@attrs.frozen(eq=False)
class Part:
    """Some events, and for each sample the cross-section in pb that one of them stands for."""

    events: pd.DataFrame
    unit: pd.Series

    @property
    def x(self):
        return self.events[FEATURES].to_numpy(float)

    @property
    def y(self):
        return self.events["top"].to_numpy()

    @property
    def weights(self):
        return self.unit[self.events["sample"]].to_numpy()

    def rates(self, passed):
        counts = self.events["sample"][passed].value_counts().reindex(self.unit.index)
        return Rates(counts, self.unit)


def poisson_limits(count):
    """The lower and the upper limit on a mean, each at 95%, given a count (Garwood's interval)."""
    return np.nan_to_num(chi2.ppf(0.05, 2 * count)) / 2, chi2.ppf(0.95, 2 * count + 2) / 2


def luminosity(signal, background):
    """In 1/pb, that at which S / sqrt(B) = 5 for cross-sections in pb: the paper's measure."""
    return 25 * background / signal**2 if signal > 0 else np.inf


@attrs.frozen(eq=False)
class Rates:
    """How many simulated events of each sample pass a selection, and what each stands for in pb."""

    counts: pd.Series
    unit: pd.Series

    @property
    def signal(self):
        return self.counts["top"] * self.unit["top"]

    @property
    def background(self):
        """In pb. A sample of which no event passes adds nothing here, and does in `limit`."""
        return (self.counts * self.unit).drop("top").sum()

    @property
    def background_error(self):
        return np.sqrt((self.counts * self.unit**2).drop("top").sum())

    @property
    def measured(self):
        """Whether enough events pass, of both kinds, to give rates."""
        return (
            self.counts["top"] >= FEWEST_EVENTS
            and self.background > np.sqrt(FEWEST_EVENTS) * self.background_error
        )

    @property
    def estimate(self):
        """The luminosity against the background that was seen, or NaN where too few events pass."""
        return luminosity(self.signal, self.background) if self.measured else np.nan

    @property
    def error(self):
        return self.estimate * np.hypot(
            self.background_error / self.background, 2 / np.sqrt(self.counts["top"])
        )

    @property
    def limit(self):
        """The luminosity with every background at its upper limit, and the signal at its lower."""
        low, high = (self.unit * ends for ends in poisson_limits(self.counts.to_numpy()))
        return luminosity(low["top"], high.drop("top").sum())
