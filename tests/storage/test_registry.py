import signal
import subprocess
import sys

import pytest

import emulib
from emulib import RegistryError, registry
from emulib_backends.learners import Polynomial
from toys import swings


def model(runs):
    return emulib.ReducedBasis(Polynomial(2)).fit(swings(runs))


def test_each_registration_is_a_new_version_and_the_old_ones_stay():
    assert [emulib.register(model(10 + i), "spring") for i in range(11)][::10] == [
        "spring@1",
        "spring@11",
    ]
    assert [emulib.load(name).card.runs for name in ("spring", "spring@1", "spring@2")] == [
        20,
        10,
        11,
    ]
    listed = emulib.list_models()
    assert {"coyote@1", "hmcode@1", "semps@1"} <= set(listed[: listed.index("spring@1")])


@pytest.mark.parametrize(
    "name", ["coyote", "Coyote", "../up", "a/b", "", ".hidden", "a@1", "model.nc", "x\n"]
)
def test_a_shipped_or_malformed_name_cannot_be_taken(name):
    with pytest.raises(RegistryError):
        emulib.register(model(10), name)
    assert not registry.user_folder().exists()


def test_an_unknown_name_or_version_lists_what_there_is():
    with pytest.raises(
        RegistryError, match="the registry has coyote, halofit, hmcode, hmcode2016, nbody"
    ):
        emulib.load("cayote")
    with pytest.raises(RegistryError, match="no version 7; it has 1"):
        emulib.load("coyote@7")


def test_processes_that_add_at_once_all_succeed():
    script = (
        "import emulib; m = emulib.load('coyote'); input();"
        "print(*(emulib.register(m, 'mine') for _ in range(4)))"
    )
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    children = [subprocess.Popen([sys.executable, "-c", script], **options) for _ in range(3)]
    for child in children:
        print(file=child.stdin, flush=True)
    added = [name for child in children for name in child.communicate()[0].split()]
    assert sorted(added) == sorted(f"mine@{version}" for version in range(1, 13))
    assert all(emulib.load(name).card.runs == 512 for name in added)


@pytest.mark.parametrize("step", ["hashlib.file_digest", "os.link"])
def test_a_process_killed_while_adding_leaves_no_version_and_no_lock(step):
    script = (
        "import emulib, hashlib, os, pathlib; m = emulib.load('coyote');"
        f"{step} = lambda *_: os.kill(os.getpid(), 9); emulib.register(m, 'mine')"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == -signal.SIGKILL
    assert "mine@1" not in emulib.list_models()
    assert emulib.register(model(10), "mine") == "mine@1"
