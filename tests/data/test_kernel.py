"""Where compiled code is kept."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import stream_learn
from stream_learn import learn
from tests.support import COMMAND

PROGRAM = """
import logging
logging.basicConfig(level=logging.INFO)
from stream_learn.base.hashing import hash_names
print(hex(hash_names(["foobar"])[0]))
"""


def start(cache):
    """What a new process logs."""
    own = {"XDG_CACHE_HOME": str(cache)}
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM], env=os.environ | own, capture_output=True, text=True
    )
    assert done.stdout == "0x85944171f73967e8\n", done.stderr
    return done.stderr


def test_only_the_first_run_compiles_and_it_says_so(tmp_path):
    assert "Compiling" in start(tmp_path)
    assert start(tmp_path) == ""


def test_it_runs_without_a_folder_to_write_in(tmp_path):
    (tmp_path / "file").touch()
    assert "set XDG_CACHE_HOME" in start(tmp_path / "file")


@pytest.mark.parametrize(
    ("changed", "recompiles"),
    [("base/hashing.py", True), ("base/arrays.py", True), ("web/live.py", False)],
)
def test_the_cache_follows_whatever_a_kernel_imports(tmp_path, changed, recompiles, monkeypatch):
    copy = shutil.copytree(Path(stream_learn.__file__).parent, tmp_path / "stream_learn")
    monkeypatch.chdir(tmp_path)
    start(tmp_path / "cache")
    (copy / changed).write_text((copy / changed).read_text() + "# changed\n")
    assert ("Compiling" in start(tmp_path / "cache")) == recompiles


@pytest.mark.servers
def test_processes_that_start_together_share_the_cache(tmp_path):
    command = [*COMMAND, "learn", "synthetic:linear?rows=500", "--model=lms", "--json", "--out"]
    how = {"env": os.environ | {"XDG_CACHE_HOME": str(tmp_path)}, "stdout": subprocess.PIPE}
    processes = [subprocess.Popen([*command, tmp_path / name], **how) for name in "ab"]
    digests = {json.loads(process.communicate()[0])["digest"] for process in processes}
    assert digests == {learn("synthetic:linear?rows=500", model="lms", out=tmp_path / "warm")["digest"]}


def test_a_damaged_kernel_is_compiled_again(tmp_path):
    start(tmp_path)
    for path in tmp_path.glob("stream-learn/kernels/hashing*"):
        path.write_bytes(path.read_bytes()[:100])
    start(tmp_path)
    assert all(path.stat().st_size > 100 for path in tmp_path.glob("stream-learn/kernels/hashing*"))


@pytest.mark.servers
def test_the_callers_own_numba_functions_work_before_and_after_kernels_are_compiled(tmp_path):
    program = """if True:
        import numba, numpy as np
        from stream_learn import LMS
        def own():
            function = numba.njit(lambda x, n: max(x.sum(), 1.0) ** n, error_model="numpy")
            assert function(np.arange(3.0), 2) == 9
        own()
        LMS().learn_many(np.eye(3), np.arange(3.0))
        own()"""
    for text in (program, program.replace("        own()\n", "")):
        cache = {"XDG_CACHE_HOME": str(tmp_path / str(len(text)))}
        subprocess.run([sys.executable, "-c", text], env=os.environ | cache, check=True)
