"""Chapter 1 of Calderon (2011): logistic regression learns the boundary (x1 - 5)^4 - x2^3 + 6 = 0.

The paper drew its 1,000 points once. So does the picture; the table also has the mean over many
draws.
"""

import argparse
from pathlib import Path

import numpy as np

import emulib
from emulib import plots
from emulib_backends.learners import LogisticRegression

DEGREES = (1, 2, 3)
PAPER = {
    "degree 1, validation": 84.5,
    "degree 2, validation": 98.5,
    "degree 3, validation": 98.0,
    "chosen, test": 98.0,
}


def boundary(x1):
    return np.cbrt((x1 - 5) ** 4 + 6)


def draw(seed):
    """The training, validation and test sets, each as (x, y)."""
    x = np.random.default_rng(seed).uniform(0, 10, (1000, 2))
    return [(part, part[:, 1] > boundary(part[:, 0])) for part in np.split(x, [600, 800])]


def accuracy(classifier, x, y):
    return 100 * np.mean(classifier.predict(x) == y)


def experiment(seed):
    """The accuracies in the order of `PAPER`, and the degree that the validation set chose."""
    training, validation, test = draw(seed)
    chosen = LogisticRegression(most_degree=max(DEGREES)).fit(*training, validation=validation)
    return [*(100 * (1 - chosen.validation_errors)), accuracy(chosen, *test)], chosen.chosen_degree


def picture(seed):
    training, (x, y), _ = draw(seed)
    figure, (panels,) = plots.new_figure(1, len(DEGREES), (7.5, 3.2), sharey=True)
    nodes = np.linspace(0, 10, 200)
    grid = np.stack(np.meshgrid(nodes, nodes), axis=-1)
    for panel, degree in zip(panels, DEGREES, strict=True):
        classifier = LogisticRegression(degree).fit(*training)
        panel.plot(*x[y].T, "o", markersize=2.5, label="class 1")
        panel.plot(*x[~y].T, "x", markersize=3.5, label="class 0")
        panel.plot(nodes, boundary(nodes), "--", color="grey", label="true boundary")
        odds = classifier.log_odds(grid.reshape(-1, 2)).reshape(grid.shape[:2])
        panel.contour(nodes, nodes, odds, [0], colors="black")
        panel.plot([], [], color="black", label="learned")
        panel.set(xlabel="$x_1$", title=f"degree {degree}: {accuracy(classifier, x, y):.1f}%")
    panels[0].set_ylabel("$x_2$")
    handles, labels = panels[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=4, frameon=False)
    return figure


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "-o", "--output", type=Path, default=Path("quartic_boundary.png"), help="the picture"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace the picture if it exists")
    parser.add_argument("--quick", action="store_true", help="10 draws, not 200")
    options = parser.parse_args()
    plots.check_picture(options.output, options.overwrite)

    draws = [experiment(seed) for seed in range(10 if options.quick else 200)]
    accuracies = np.array([scores for scores, _ in draws])
    degrees = np.array([degree for _, degree in draws])
    print(f"{'accuracy [%]':22}{'paper':>7}{'one draw':>10}   {len(degrees)} draws")
    for (name, paper), ours in zip(PAPER.items(), accuracies.T, strict=True):
        print(f"{name:22}{paper:7.1f}{ours[0]:10.1f}   {ours.mean():.1f} +- {ours.std():.1f}")
    counts = ", ".join(
        f"{degree} in {np.mean(degrees == degree):.0%}" for degree in np.unique(degrees)
    )
    print(f"{'chosen degree':22}{2:7}{degrees[0]:10}   {counts}")
    plots.save_figure(picture(0), options.output, overwrite=options.overwrite)


if __name__ == "__main__":
    try:
        main()
    except emulib.EmulibError as error:
        raise SystemExit(error) from None
