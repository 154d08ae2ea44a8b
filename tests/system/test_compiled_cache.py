"""Numba's cache never stops a run, and never serves old code."""

import errno
import sys
from importlib import import_module, invalidate_caches

import pytest
from numba.core.caching import IndexDataCacheFile

from tenfold.runtime.jit import _fingerprint

LOOPS = """
from made.compiling import STEP, entry

@entry
def divide(x):
    return STEP / x
"""


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Writes a package's `compiling.py`, and imports its loop as a new process would."""
    (tmp_path / "made").mkdir()
    (tmp_path / "made" / "loops.py").write_text(LOOPS)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr("numba.core.config.CACHE_DIR", str(tmp_path / "cache"))

    def forget():
        for name in ("made", "made.compiling", "made.loops"):
            sys.modules.pop(name, None)
        invalidate_caches()
        _fingerprint.cache_clear()

    def loop(step=1.0, options=""):
        text = f"from tenfold.runtime.jit import kernel_with\nentry = kernel_with({options})\nSTEP = {step}\n"
        (tmp_path / "made" / "compiling.py").write_text(text)
        forget()
        return import_module("made.loops").divide

    yield loop
    forget()


def from_cache(loop):
    return loop(2.0) == 0.5 and bool(loop.stats.cache_hits)


def test_unchanged_code_is_compiled_once(start):
    assert [from_cache(start()) for _ in range(2)] == [False, True]


def test_a_constant_or_an_option_from_another_file_takes_effect(start):
    assert start()(0.0) == float("inf")
    assert start(step=-1.0)(0.0) == -float("inf")
    with pytest.raises(ZeroDivisionError):
        start(step=-1.0, options="error_model='python'")(0.0)


@pytest.mark.parametrize("ending", ["nbi", "nbc"])
@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:40], lambda data: bytes(len(data))])
def test_a_damaged_file_is_compiled_again_and_mended(start, ending, damage, tmp_path):
    start()(2.0)
    (path,) = tmp_path.rglob(f"*.{ending}")
    path.write_bytes(damage(path.read_bytes()))
    assert start()(2.0) == 0.5
    assert from_cache(start())


@pytest.mark.parametrize("write", ["_save_index", "_save_data"])
def test_an_upgrade_on_a_full_disk_runs_the_new_code_then_and_later(start, write, monkeypatch):
    def no_room(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    start()(2.0)
    monkeypatch.setattr(IndexDataCacheFile, write, no_room)
    assert [start(step=10.0)(2.0) for _ in range(2)] == [5, 5]
