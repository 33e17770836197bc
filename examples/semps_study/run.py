"""Repeats the study of Mohammed and Verma (2015), with `coyote` for the Cosmic Emulator.

It writes seven figures and summary.txt. Run the same command again to go on after an interruption.
docs/papers.md sets the results beside the paper's claims.
"""

import argparse
import hashlib
import sys
from pathlib import Path

from experiments import RECIPES, Study
from figures import FIGURES
from filelock import FileLock, Timeout
from plans import FULL, QUICK
from summary import summary

import emulib


def claim(folder, plan):
    """Mark an empty folder as this study's, or check that it is, so that no two are mixed."""
    recipes = b"".join(path.read_bytes() for path in sorted(RECIPES.glob("*.toml")))
    digest = hashlib.sha256(f"{plan} {emulib.__version__}".encode() + recipes).hexdigest()[:12]
    # The name says it all, so that a kill can't leave half a marker.
    marker = folder / f".semps-study-{plan.name}-{digest}"
    folder.mkdir(parents=True, exist_ok=True)
    if not marker.exists() and any(folder.iterdir()):
        found = "other files"
        for other in folder.glob(".semps-study-*"):
            name = other.name.split("-")[2]
            found = f"a {name} study"
            if name == plan.name:
                found += " with other settings, recipes or emulib"
        sys.exit(f"{folder} holds {found}; give the {plan.name} study a new or empty folder")
    marker.touch()


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="DIR", help="the study's own folder"
    )
    parser.add_argument(
        "--quick", action="store_true", help="small sets and models: a minute, not half an hour"
    )
    parser.add_argument(
        "--format", choices=("png", "svg", "pdf"), default="png", help="of the figures"
    )
    options = parser.parse_args()
    study = Study(QUICK if options.quick else FULL, options.output.expanduser())
    try:
        claim(study.folder, study.plan)
        with FileLock(study.folder / ".lock", timeout=0):
            for name, draw in FIGURES.items():
                emulib.save_figure(
                    draw(study), study.folder / f"{name}.{options.format}", overwrite=True
                )
            text = summary(study)
            (study.folder / "summary.txt").write_text(text)
    except Timeout:
        sys.exit(f"another process is at work in {study.folder}; wait for it to end")
    except (emulib.EmulibError, OSError) as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit("interrupted; the same command goes on from here")
    print(text.split("\n\n")[1], f"The figures and summary.txt are in {study.folder}", sep="\n\n")


if __name__ == "__main__":
    main()
