import multiprocessing
import os
import subprocess
import sys
import time
from concurrent.futures import BrokenExecutor
from functools import partial

import pytest
from filelock import FileLock

from featurelab import InputError
from featurelab.base import forks
from featurelab.base.forks import fork_count, forks_allowed, side_by_side
from featurelab.base.threads import thread_count

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux forks.")

ORPHANS = """
import os, sys, time
from filelock import FileLock
from featurelab.base.forks import side_by_side
with FileLock(sys.argv[1]), side_by_side([lambda: time.sleep(30)] * 2, 2):
    os._exit(0)
"""


def test_nothing_is_forked_unless_allowed_or_beside_a_framework_in_use(monkeypatch):
    monkeypatch.setattr(forks, "thread_count", lambda: 4)
    monkeypatch.setattr(forks, "_FRAMEWORKS", ["pytest"])
    assert fork_count(9, may_use_keras=False) == 1
    with forks_allowed():
        assert [fork_count(n, may_use_keras=False) for n in (0, 3, 9)] == [1, 3, 4]
        assert fork_count(9, may_use_keras=True) == 1


def test_processes_share_the_jobs_and_the_cores():
    jobs = [lambda n=n: (n, os.getpid(), thread_count()) for n in range(5)]
    with side_by_side(jobs, 2) as results:
        found = dict(results)
    assert [found[n][0] for n in range(5)] == list(range(5))
    assert all(process != os.getpid() for _, process, _ in found.values())
    assert {threads for *_, threads in found.values()} == {max(1, thread_count() // 2)}


def refuse():
    raise InputError("No.")


@pytest.mark.parametrize(
    ("job", "error"), [(refuse, InputError), (partial(os._exit, 1), BrokenExecutor)]
)
def test_a_failure_ends_the_other_jobs(job, error):
    before = set(multiprocessing.active_children())
    with pytest.raises(error), side_by_side([partial(time.sleep, 600), job], 2) as results:
        list(results)
    assert set(multiprocessing.active_children()) <= before


def test_a_killed_parent_leaves_no_process_holding_its_lock(tmp_path):
    subprocess.run([sys.executable, "-c", ORPHANS, tmp_path / "lock"], check=True)
    with FileLock(tmp_path / "lock", timeout=20) as lock:
        assert lock.is_locked
