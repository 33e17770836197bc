"""Runs the benchmarks, each in a process of its own, and keeps what they print in a folder.

    pip install ".[benchmark]" && python benchmarks/run.py -o DIR [NAME ...]

suites.py and likelihood.py need other people's data, so they are run by hand; each says how.
"""

import argparse
import subprocess
import sys
from pathlib import Path

NAMES = (
    "peers",
    "calls",
    "errors",
    "surveys",
    "scaling",
    "tails",
    "suggest",
    "inference",
    "failure_regions",
    "explorer",
    "two_point",
)

if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help=f"by default, all of {', '.join(NAMES)}"
    )
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="DIR", help="a new or empty folder"
    )
    given = parser.parse_args()
    if unknown := set(given.names) - set(NAMES):
        parser.error(f"there is no benchmark {unknown.pop()}; choose from {', '.join(NAMES)}")
    if given.output.exists() and any(given.output.iterdir()):
        parser.error(f"{given.output} is not empty")
    given.output.mkdir(parents=True, exist_ok=True)
    failed = []
    for name in given.names or NAMES:
        print(f"== {name}", flush=True)
        plot = [given.output / "peers.png"] if name == "peers" else []
        done = subprocess.run(
            [sys.executable, Path(__file__).with_name(f"{name}.py"), *plot],
            stdout=subprocess.PIPE,
            encoding="utf-8",
        )
        print(done.stdout, flush=True)
        (given.output / f"{name}.txt").write_text(done.stdout, "utf-8")
        failed += [name] * bool(done.returncode)
    sys.exit(f"failed: {', '.join(failed)}" if failed else 0)
