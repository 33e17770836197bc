"""Runs the examples, and the code in the docs.

The `python` and `sh` blocks of a page run in order, in an empty folder. A block with `title="NAME"`
is written to that file instead, and one that follows `<!-- not run: REASON -->` is skipped.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [
    ROOT / "README.md",
    ROOT / "CONTRIBUTING.md",
    *sorted(ROOT.glob("docs/*.md")),
    ROOT / "datasets/README.md",
    ROOT / "datasets/nbody/README.md",
]
BLOCK = re.compile(
    r'(<!-- not run: [^\n]+ -->\s*)?^```(\w*)(?: title="([^"]+)")?\n(.*?)^```$', re.M | re.S
)


def run(arguments, folder):
    for name in ("datasets", "examples"):
        (folder / name).symlink_to(ROOT / name)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        [sys.executable, *map(str, arguments)],
        cwd=folder,
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-4000:]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_the_code_of_a_page_runs(page, tmp_path):
    steps = ["import pathlib as _pathlib, subprocess as _subprocess"]
    for skipped, language, title, code in BLOCK.findall(page.read_text()):
        if title:
            steps.append(f"_pathlib.Path({title!r}).parent.mkdir(parents=True, exist_ok=True)")
            steps.append(f"_pathlib.Path({title!r}).write_text({code!r})")
        elif language == "python" and not skipped:
            steps.append(code)
        elif language == "sh" and not skipped:
            steps.append(f"_subprocess.run(['sh', '-ec', {code!r}], check=True)")
    (tmp_path / "page.py").write_text("\n".join(steps))
    run(["page.py"], tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_the_links_of_a_page_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#\s]+)", BLOCK.sub("", page.read_text()))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("example", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_an_example_runs(example, tmp_path):
    run([example, *["--quick"] * ('"--quick"' in example.read_text())], tmp_path)
