import errno
import fcntl
import os
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import emulib
from emulib import registry
from emulib.errors import OverwriteError, WriteError
from emulib.storage import locking
from emulib.storage.atomic import writing
from emulib.storage.locking import locked
from emulib_backends.learners import Polynomial
from toys import swings

DIES_WITH_THE_LOCK = """
import os, socket, sys
socket.gethostname = lambda: sys.argv[2]
from emulib.storage import locking
locking.LEASE = 1.0
with locking.locked(sys.argv[1]):
    os._exit(0)
"""


@pytest.mark.parametrize("code", [524, errno.ENOLCK])
def test_writers_take_turns_where_flock_is_refused(tmp_path, monkeypatch, code):
    def refuse(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(fcntl, "flock", refuse)
    counter = tmp_path / "counter"
    counter.write_text("0")

    def add_one(_):
        with locked(counter):
            count = int(counter.read_text())
            time.sleep(0.01)
            counter.write_text(str(count + 1))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add_one, range(8)))
    assert counter.read_text() == "8"
    assert list(tmp_path.iterdir()) == [counter]


@pytest.mark.parametrize("host", [socket.gethostname(), "another-node"])
def test_the_lock_of_a_dead_holder_is_taken_over(tmp_path, monkeypatch, host):
    monkeypatch.setattr(locking, "LEASE", 1.0)
    subprocess.run([sys.executable, "-c", DIES_WITH_THE_LOCK, tmp_path / "a", host], check=True)
    assert host in (tmp_path / ".a.lock").read_text()
    with locked(tmp_path / "a", wait=False):
        assert str(os.getpid()) in (tmp_path / ".a.lock").read_text()


def test_a_living_holder_is_refused_under_any_name_of_the_file(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "a")

    def enter():
        with locked(tmp_path / "link", wait=False):
            pass

    with locked(tmp_path / "a"), ThreadPoolExecutor(1) as pool:
        assert isinstance(pool.submit(enter).exception(), OverwriteError)


def in_a_rival(path, function):
    """Call a function as another process would after the lease of `path` has run out."""
    path.with_name(f".{path.name}.lock").unlink()
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


@pytest.mark.parametrize("moment", ["pathlib.Path.touch", "os.fsync", "shutil.copymode"])
def test_a_holder_that_is_paused_at_any_moment_overwrites_nothing(tmp_path, monkeypatch, moment):
    emulib.save_dataset(swings(2), path := tmp_path / "a.nc")

    def save(runs):
        with locked(path):
            emulib.save_dataset(swings(runs), path, overwrite=True)

    def pause(*_):
        monkeypatch.undo()
        in_a_rival(path, lambda: save(16))

    monkeypatch.setattr(moment, pause)
    with pytest.raises(WriteError, match="another process took over"):
        save(6)
    assert emulib.open_dataset(path).sizes["sample"] == 16
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("has_links", [True, False])
def test_a_paused_registration_takes_the_next_version(monkeypatch, has_links):
    first, second = (emulib.ReducedBasis(Polynomial(1)).fit(swings(n), folds=0) for n in (8, 9))
    link, pauses = os.link, [lambda: emulib.register(second, "mine")]

    def paused_link(*paths):
        if pauses:
            in_a_rival(registry.user_folder() / "mine", pauses.pop())
        if not has_links:
            raise PermissionError
        link(*paths)

    monkeypatch.setattr(os, "link", paused_link)
    assert emulib.register(first, "mine") == "mine@2"
    assert [emulib.load(f"mine@{version}").card.runs for version in (1, 2)] == [9, 8]


def test_a_new_file_never_replaces_one_that_appeared_meanwhile(tmp_path):
    def write():
        with writing(tmp_path / "a") as temporary:
            temporary.write_text("late")
            (tmp_path / "a").write_text("first")

    with pytest.raises(OverwriteError):
        write()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["first"]
