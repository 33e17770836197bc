"""Chapter 2 of Calderon (2011): logistic regression finds top-quark pairs among W and QCD events.

It reads the tables beside it, which generate.py made with Pythia 8. Settings are chosen on the
validation part, and rates are reported from the test part.
"""

import argparse
from pathlib import Path

import attrs
import numpy as np
from rates import FEWEST_EVENTS, Rates, poisson_limits, read

import emulib
from emulib import plots
from emulib_backends.learners import LogisticRegression

COSTS = (1, 3, 10, 30, 100, 300, 1000, 3000, 10_000)
RATIOS = (2, 5, 15, 50, 150, 500, 1500, 5000, 15_000)
"""Background events for each top in training. The paper starts from 2; nature gives 17,000."""
DEGREES = (1, 2)


@attrs.frozen(eq=False)
class Trial:
    degree: int
    cost: float
    ratio: float
    validation: Rates
    test: Rates

    def __str__(self):
        return f"degree {self.degree}, cost {self.cost}, 1 top in {self.ratio + 1}"

    @property
    def merit(self):
        """The validation luminosity plus two standard errors, so that a lucky few can't win."""
        if not self.validation.measured:
            return np.inf
        return self.validation.estimate + 2 * self.validation.error


def trial(parts, degree, cost, ratio):
    """Train on all the background, mixed by cross-section, and on top events by the ratio."""
    training, *others = parts
    top, background = np.flatnonzero(training.y), np.flatnonzero(~training.y)
    wanted = len(background) / ratio
    top = top[: max(1, round(wanted))]
    weights = np.zeros(len(training.y))
    weights[background] = training.weights[background] / training.weights[background].mean()
    weights[top] = wanted / len(top)
    classifier = LogisticRegression(degree, false_positive_cost=cost)
    classifier.fit(training.x, training.y, weights)
    return Trial(degree, cost, ratio, *(part.rates(classifier.predict(part.x)) for part in others))


def print_trigger(samples):
    print(f"{'sample':14}{'pb':>10}{'generated':>11}{'triggered':>11}{'share':>8}{'pb after':>10}")
    for name, generated, pb, triggered in samples.itertuples():
        share = triggered / generated
        print(f"{name:14}{pb:10.3g}{generated:11}{triggered:11}{share:8.2%}{pb * share:10.3g}")


def print_rates(title, rows):
    print(f"\n{title:40}{'top [pb]':>9}{'background [pb]':>20}{'5 sigma [1/pb]':>18}{'at most':>9}")
    for name, rates in rows:
        background, needed = f"too few: {rates.counts.drop('top').sum()} events", "-"
        if rates.measured:
            background = f"{rates.background:.0f} +- {rates.background_error:.0f}"
            needed = f"{rates.estimate:.1f} +- {rates.error:.1f}"
        signal = f"{rates.signal:.1f}" if rates.counts["top"] >= FEWEST_EVENTS else "too few"
        limit = f"{rates.limit:.0f}" if np.isfinite(rates.limit) else "-"
        print(f"{name!s:40}{signal:>9}{background:>20}{needed:>18}{limit:>9}")


def print_samples(rates):
    for name, count in rates.counts.items():
        unit = rates.unit[name]
        rate = (
            f"{count * unit:.3g} pb"
            if count >= FEWEST_EVENTS
            else f"under {poisson_limits(count)[1] * unit:.1f} pb"
        )
        print(f"{name:14}{count:6} events  {rate}")


def picture(sweeps, untrained):
    figure, panels = plots.new_figure(2, 2, (7.5, 5.6), sharex="col", sharey="row")
    labels = {
        "cost": "cost of a false positive",
        "ratio": "background events for each top in training",
    }
    for (upper, lower), (setting, curves) in zip(panels.T, sweeps.items(), strict=True):
        for colour, trials in zip(("C0", "C1"), curves, strict=False):
            x = [getattr(each, setting) for each in trials]
            rates = [each.test for each in trials]
            kept = [100 * r.signal / untrained.signal for r in rates]
            seen = [r.estimate for r in rates]
            errors = [r.error if r.measured else np.nan for r in rates]
            limits = [r.limit for r in rates]
            name = f"degree {trials[0].degree}"
            upper.plot(x, kept, "o-", color=colour, ms=4)
            lower.errorbar(x, seen, errors, fmt="o-", color=colour, ms=4, label=f"{name}, seen")
            lower.plot(x, limits, "v:", color=colour, mfc="none", label=f"{name}, upper limit")
        lower.axhline(untrained.estimate, color="grey", linestyle="--", label="trigger alone")
        lower.set(xscale="log", yscale="log", xlabel=labels[setting], ylim=(3, 3e5))
    panels[0, 0].set(ylabel="triggered top events kept [%]", ylim=(0, 103))
    panels[1, 0].set_ylabel(r"luminosity for $5\sigma$ [1/pb]")
    lines, names = panels[1, 0].get_legend_handles_labels()
    order = np.argsort(names)
    figure.legend(
        [lines[i] for i in order],
        [names[i] for i in order],
        loc="outside lower center",
        ncols=3,
        frameon=False,
    )
    return figure


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "-o", "--output", type=Path, default=Path("top_quarks.png"), help="the picture"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace the picture if it exists")
    parser.add_argument(
        "--quick", action="store_true", help="degree 1 alone, and every other setting"
    )
    options = parser.parse_args()
    plots.check_picture(options.output, options.overwrite)
    degrees, step = (DEGREES[:1], 2) if options.quick else (DEGREES, 1)

    samples, parts = read()
    print_trigger(samples)
    print(
        "\nThe background, and the luminosity from it, count only the samples of which a "
        "simulated event passes.\n'at most' takes every sample at its 95% limit, and is mostly "
        "that of the softest QCD, of which none passes."
    )
    untrained = parts[-1].rates(np.ones(len(parts[-1].y), bool))
    sweeps = {
        "cost": [
            [trial(parts, degree, cost, RATIOS[0]) for cost in COSTS[::step]] for degree in degrees
        ],
        "ratio": [
            [trial(parts, degree, COSTS[0], ratio) for ratio in RATIOS[::step]]
            for degree in degrees
        ],
    }
    trials = {setting: [t for curve in curves for t in curve] for setting, curves in sweeps.items()}
    for setting, found in trials.items():
        print_rates(f"the {setting}, on the test part", [(t, t.test) for t in found])
    chosen = {setting: min(found, key=lambda t: t.merit) for setting, found in trials.items()}
    best = min(chosen.values(), key=lambda t: t.merit)
    rows = [("trigger alone", untrained), (trials["cost"][0], trials["cost"][0].test)]
    print_rates("chosen on the validation part", [*rows, *((t, t.test) for t in chosen.values())])
    print(f"\nThe best is {best}. Of the test part it passes:")
    print_samples(best.test)
    plots.save_figure(picture(sweeps, untrained), options.output, overwrite=options.overwrite)


if __name__ == "__main__":
    try:
        main()
    except emulib.EmulibError as error:
        raise SystemExit(error) from None
