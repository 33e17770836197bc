"""emulib's models beside other codes: speed, time to the first spectrum, installed size, and error.

python benchmarks/peers.py [PLOT.png]
"""

from timing import duration, near, race, warm_up  # isort: split

import compileall
import importlib.metadata
import subprocess
import sys
from pathlib import Path

import numpy as np
from codes import Camb, CosmoPower, Coyote, Euclid, Hmcode, MiraTitan
from errors import against_sources
from matplotlib.figure import Figure
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import emulib
import emulib_backends

CODES = (Hmcode, Coyote, CosmoPower, MiraTitan, Euclid, Camb)
CASES = {
    "one z": (0.5, 1),
    "20 z": (np.linspace(0, 2, 20), 1),
    "each of a batch of 1,000": (0.5, 1000),
}
OUR_FOLDERS = (emulib.__path__[0], emulib_backends.__path__[0])


def speeds():
    """Seconds for a cosmology, by case and code. A code without batches is called in a loop."""
    codes, found = [code() for code in CODES], {}
    warm_up(codes[0].call, lambda: codes[0].prepare([Hmcode.centre], 0.5), seconds=5)
    for case, (z, count) in CASES.items():
        contenders = {
            code.name: (
                code.call,
                lambda c=code, z=z, n=count: c.prepare([near(c.centre) for _ in range(n)], z),
            )
            for code in codes
            if count == 1 or code.batches
        }
        found[case] = found.get("one z", {}) | {
            name: seconds / count for name, seconds in race(contenders).items()
        }
    return found


def first_spectra():
    for folder in OUR_FOLDERS:  # as pip has done for the others; an editable install has not
        compileall.compile_dir(folder, quiet=1)

    def start(code):
        script = f"import codes; c = codes.{code.__name__}(); c.call(c.prepare([c.centre], 0.5))"
        subprocess.run([sys.executable, "-c", script], check=True, cwd=Path(__file__).parent)

    return race({code.name: (start, lambda code=code: code) for code in CODES}, rounds=6)


def megabytes(package):
    """The size of a package's own files, and that with all it requires."""
    sizes, waiting = {}, [package]
    while waiting:
        if (name := canonicalize_name(waiting.pop())) in sizes:
            continue
        distribution = importlib.metadata.distribution(name)
        files = [Path(file.locate()) for file in distribution.files]
        if name == "emulib":  # an editable install does not list its files
            folders = (*OUR_FOLDERS, Path(__file__).parent.parent / "registry")
            files = [
                file
                for folder in folders
                for file in Path(folder).rglob("*")
                if "_models" not in file.parts
            ]
        sizes[name] = sum(file.stat().st_size for file in files if file.is_file()) / 1e6
        needs = map(Requirement, distribution.requires or ())
        waiting += [
            need.name for need in needs if not need.marker or need.marker.evaluate({"extra": ""})
        ]
    return sizes[package], sum(sizes.values())


def plot(seconds, path):
    figure = Figure(figsize=(7.5, 5), dpi=100, layout="constrained")
    for axes, (case, found) in zip(figure.subplots(2, 2).flat, seconds.items(), strict=True):
        colours = ["C0" if code.package == "emulib" else "0.65" for code in CODES]
        bars = axes.barh(
            [code.name for code in CODES],
            [found[code.name] for code in CODES],
            color=colours,
            log=True,
        )
        axes.bar_label(bars, [duration(found[code.name]) for code in CODES], padding=3)
        axes.set(
            title=case,
            xlabel="time (s)",
            xlim=(0.1, 20) if case == "first spectrum" else (1e-6, 300),
        )
        axes.invert_yaxis()
        axes.tick_params(labelleft=axes.get_subplotspec().is_first_col())
    figure.savefig(path)


if __name__ == "__main__":
    seconds = speeds() | {"first spectrum": first_spectra()}
    errors = against_sources()
    print(
        f"| code | {' | '.join(seconds)} | size in MB (with its needs) | rms (worst) against its "
        "source |"
    )
    print("|---" * (len(seconds) + 3) + "|")
    for code in CODES:
        times = [
            f"{duration(found[code.name])} "
            f"({float(f'{found[code.name] / found[Hmcode.name]:.3g}'):,g}x)"
            for found in seconds.values()
        ]
        own, total = megabytes(code.package)
        label = f"{code.name} {importlib.metadata.version(code.package)}"
        cells = [label, *times, f"{own:.0f} ({total:.0f})", errors.get(code.name, "it is a source")]
        print(f"| {' | '.join(cells)} |")
    if sys.argv[1:]:
        plot(seconds, sys.argv[1])
