import errno
import fcntl
import os
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from emulib.errors import OverwriteError, WriteError
from emulib.storage import locking
from emulib.storage.locking import locked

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


def test_a_holder_is_told_that_it_lost_the_lock(tmp_path):
    with pytest.raises(WriteError, match="lost its lock"), locked(tmp_path / "a"):
        (tmp_path / ".a.lock").unlink()
