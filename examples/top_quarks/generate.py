"""Makes the tables that run.py reads, with Pythia 8. It takes about 11 minutes on one core.

    micromamba create -n pythia -c conda-forge pythia8
    micromamba run -n pythia python examples/top_quarks/generate.py -o DIR

Protons collide at 7 TeV, as at the LHC when Calderon (2011) wrote. Cross-sections are Pythia's own,
at leading order. There is no detector, no underlying event (it would take four times as long), and
tau leptons do not decay.

The samples are top pairs, W to a lepton and a neutrino, and QCD above a hard pT of 20 GeV. The
trigger is exactly one electron, muon or tau with pT > 10 GeV and |eta| < 2.5, isolated or not. Jets
are anti-kT with R = 0.5, pT > 30 GeV and |eta| < 2.5, but not one in which the lepton has over 80%
of the pT. The features are the paper's: the number of each kind of lepton and of jets, the least
angle between jets (pi without two), the neutrinos' pT, and the jets' summed transverse energy.
"""

import argparse
import csv
import gzip
import itertools
import math
import time
from pathlib import Path

import pythia8

COMMON = [
    "Beams:eCM = 7000",
    "PartonLevel:MPI = off",
    "15:mayDecay = off",
    "Print:quiet = on",
    "Random:setSeed = on",
]
LEPTONS, NEUTRINOS = (11, 13, 15), (12, 14, 16)
LEPTON_PT, JET_PT = 10.0, 30.0  # GeV
ETA, JET_RADIUS = 2.5, 0.5
ANTI_KT, VISIBLE_PARTICLES = -1, 2


def qcd(low, high, events):
    """A slice of the hard pT, in GeV. Unsliced, hardly an event would be hard enough to matter."""
    cuts = [f"PhaseSpace:pTHatMin = {low}", f"PhaseSpace:pTHatMax = {high or -1}"]
    return f"QCD {low}-{high}" if high else f"QCD {low}+", events, ["HardQCD:all = on", *cuts]


SAMPLES = [
    ("top", 24_000, ["Top:gg2ttbar = on", "Top:qqbar2ttbar = on"]),
    ("W", 45_000, ["WeakSingleBoson:ffbar2W = on", "24:onMode = off", "24:onIfAny = 11 13 15"]),
    qcd(20, 40, 50_000),
    qcd(40, 60, 50_000),
    qcd(60, 90, 130_000),
    qcd(90, 130, 100_000),
    qcd(130, 200, 70_000),
    qcd(200, 300, 25_000),
    qcd(300, None, 8_000),
]
COLUMNS = ["sample", "electrons", "muons", "taus", "jets", "min_angle", "missing_pt", "jet_et"]


def features(event, finder):
    """The paper's features, in radians and GeV; None if the event does not pass the trigger."""
    light = [p for p in event.particles() if 11 <= p.idAbs() <= 16 and p.isFinal()]
    leptons = [
        p for p in light if p.idAbs() in LEPTONS and p.pT() > LEPTON_PT and abs(p.eta()) < ETA
    ]
    if len(leptons) != 1:
        return None
    (lepton,) = leptons
    finder.analyze(event)
    # The finder also makes a jet of a lone lepton.
    jets = [
        jet
        for jet in map(finder.p, range(finder.sizeJet()))
        if abs(jet.eta()) < ETA
        and not (pythia8.RRapPhi(jet, lepton.p()) < JET_RADIUS and lepton.pT() > 0.8 * jet.pT())
    ]
    angle = min((pythia8.theta(a, b) for a, b in itertools.combinations(jets, 2)), default=math.pi)
    unseen = [p for p in light if p.idAbs() in NEUTRINOS]
    missing = math.hypot(sum(p.px() for p in unseen), sum(p.py() for p in unseen))
    counts = [int(lepton.idAbs() == code) for code in LEPTONS]
    return [
        *counts,
        len(jets),
        f"{angle:.2f}",
        f"{missing:.1f}",
        f"{sum(jet.eT() for jet in jets):.1f}",
    ]


def simulate(settings, events, seed):
    """The features of the events that pass the trigger, and the cross-section of all in pb."""
    pythia = pythia8.Pythia("", False)
    for line in [*COMMON, *settings, f"Random:seed = {seed}"]:
        if not pythia.readString(line):
            raise SystemExit(f"Pythia refused {line!r}; is its environment active?")
    if not pythia.init():
        raise SystemExit(f"Pythia could not start with {settings}")
    finder = pythia8.SlowJet(ANTI_KT, JET_RADIUS, JET_PT, ETA + JET_RADIUS, VISIBLE_PARTICLES)
    rows, made = [], 0
    while made < events:
        if pythia.next():
            made += 1
            row = features(pythia.event, finder)
            if row:
                rows.append(row)
    return rows, 1e9 * pythia.infoPython().sigmaGen()


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        required=True,
        help="a folder for events.csv.gz and samples.csv",
    )
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the number of events")
    options = parser.parse_args()
    paths = [options.output / name for name in ("events.csv.gz", "samples.csv")]
    if not 0 < options.scale < math.inf:
        parser.error(f"--scale must be positive, not {options.scale}")
    taken = [path for path in paths if path.exists()]
    if taken:
        parser.error(f"{taken[0]} exists; remove it, or choose another folder")
    options.output.mkdir(parents=True, exist_ok=True)

    events, samples = [COLUMNS], [["sample", "generated", "cross_section_pb"]]
    for seed, (name, count, settings) in enumerate(SAMPLES, 1):
        count = math.ceil(options.scale * count)
        rows, cross_section = simulate(settings, count, seed)
        events += [[name, *row] for row in rows]
        samples.append([name, count, f"{cross_section:.4g}"])
        print(
            f"{name}: {len(rows)} of {count} pass, {cross_section:.4g} pb, "
            f"{time.process_time():.0f} s",
            flush=True,
        )
    for opener, path, table in zip((gzip.open, open), paths, (events, samples), strict=True):
        with opener(path, "xt", newline="") as file:
            csv.writer(file, lineterminator="\n").writerows(table)


if __name__ == "__main__":
    main()
