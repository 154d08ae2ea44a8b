"""The command as a real process: its streams, a terminal, and signals."""

import os
import signal
import subprocess
import sys
from contextlib import suppress

import pytest

import tenfold
from support import command, mixed_frame

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's devices and signals")

TENFOLD = [sys.executable, "-m", "tenfold"]
ESCAPES = {"p": "\x1b]0;title\x07", "q": "\x9b31m"}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("process")
    frame = mixed_frame(classes=2).replace({"y": ESCAPES})[["a", "y"]]
    frame.to_parquet(folder / "table.parquet")
    tenfold.save(tenfold.LogisticRidge(1.0).fit(frame[["a"]], frame["y"]), folder / "model.tenfold")
    return folder / "model.tenfold", folder / "table.parquet"


def test_standard_output_given_as_a_path_is_appended_to(files, tmp_path):
    (tmp_path / "all.csv").write_text("earlier\n")
    with open(tmp_path / "all.csv", "a") as stream:
        subprocess.run([*TENFOLD, "predict", *files, "--out", "/dev/stdout"], stdout=stream, check=True)
    assert (tmp_path / "all.csv").read_text() == "earlier\n" + command("predict", *files).stdout


@pytest.mark.parametrize("name", ["predict", "inspect", "--help", "--version"])
def test_standard_output_on_a_full_disk_is_one_message(name, files):
    arguments = {"predict": files, "inspect": files[1:]}.get(name, ())
    with open("/dev/full", "w") as full:
        done = subprocess.run([*TENFOLD, name, *arguments], stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.stderr == "error: Cannot write to standard output: No space left on device.\n"
    assert done.returncode == 2


@pytest.mark.parametrize("words", [[], ["--out", "/dev/stdout"]])
def test_a_terminal_is_shown_escape_characters_as_text(words, files):
    screen, terminal = os.openpty()
    shown = b""
    with subprocess.Popen([*TENFOLD, "predict", *files, "--carry", "y", *words], stdout=terminal):
        os.close(terminal)
        with suppress(OSError):  # how Linux says that the other end has closed
            while chunk := os.read(screen, 1 << 16):
                shown += chunk
    os.close(screen)
    assert r"\x1b]0;title\x07" in shown.decode()
    assert not set(shown.decode()) & set("\x1b\x07\x9b")


@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_a_signal_in_mid_write_leaves_no_temporary_file(name, files, tmp_path):
    number, table, out = signal.Signals[name], tmp_path / "pipe", tmp_path / "out.csv"
    out.write_text("earlier")
    os.mkfifo(table)
    process = subprocess.Popen(
        [*TENFOLD, "predict", files[0], table, "--out", out],
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
    )
    with process, open(table, "w"):  # returns once the command, with its output open, waits for rows
        assert len(list(tmp_path.glob(".*.tmp"))) == 1
        process.send_signal(number)
        assert process.wait() == 128 + number
    assert (sorted(os.listdir(tmp_path)), out.read_text()) == (["out.csv", "pipe"], "earlier")
