"""Files are replaced whole, privately and under the right name; descriptors are written in place."""

import csv
import errno
import io
import os
import struct

import pandas as pd
import pytest
from sklearn.linear_model import Ridge

import tenfold
from support import command, mixed_frame
from tenfold.api import csv_output
from tenfold.api.csv_output import write_csv
from tenfold.api.outputs import FILES, write_outputs
from tenfold.store.atomic import replacing

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX files")


@pytest.fixture(scope="module")
def study():
    return tenfold.fit(mixed_frame(), "y", models="baseline", folds=2)


def written(frame):
    stream = io.StringIO(newline="")
    write_csv(frame, stream)
    return stream.getvalue()


@pytest.mark.parametrize("text", ["a\r=1+1", "a\n=1+1", "a\r\n=1+1", 'a"\r\n"=1+1', "a\r", "a,=1+1"])
def test_a_line_end_in_a_cell_or_a_name_starts_no_row(text, monkeypatch):
    monkeypatch.setattr(csv_output, "_CELLS_AT_ONCE", 2)
    lines = written(pd.DataFrame({text: [text, "b"], "n": [1, 2]}))
    assert list(csv.reader(io.StringIO(lines, newline=""))) == [[text, "n"], [text, "1"], ["b", "2"]]
    assert lines.endswith(",1\nb,2\n")


@pytest.mark.parametrize("cell", ["=1", "+a", "-1-1", "@a", " =1", "\t1", "＝1", "-1e", "-1\0+1"])
def test_a_formula_becomes_text_and_a_number_does_not(cell):
    numbers = ["-1", "+1.", "-.5", "-1.5e-3", "-"]
    assert written(pd.DataFrame({"a": [*numbers, cell]})).split("\n")[1:-1] == [*numbers, f"'{cell}"]


@pytest.mark.parametrize(("start", "mark"), [("", ""), ("-", "'"), ("-1.", "'"), ("-1e", "'")])
def test_a_cell_of_a_million_digits_is_written(start, mark):
    cell = start + "1" * 1_000_000 + "x"  # a quadratic guard would take hours
    assert written(pd.DataFrame({"a": [cell]})) == f"a\n{mark}{cell}\n"


@posix
def test_a_tilde_is_the_home_folder_in_every_path(tmp_path, monkeypatch):
    home, here = tmp_path / "home", tmp_path / "here"
    home.mkdir(), here.mkdir()
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.chdir(here)
    mixed_frame().to_csv(home / "table.csv", index=False)
    study = tenfold.fit("~/table.csv", "y", models="baseline", folds=2, out="~/run")
    study.report("~/report.html")
    tenfold.save(tenfold.load("~/run/model.tenfold"), "~/model")
    assert "regression of" in command("inspect", "~/model").stdout
    assert command("predict", "~/model", "~/table.csv", "--out", "~/new.csv").exit_code == 0
    for table, out in [("~/table.csv", home / "table.csv"), (home / "table.csv", "~/table.csv")]:
        assert "would overwrite the input" in command("predict", "~/model", table, "--out", out).stderr
    assert sorted(os.listdir(home)) == ["model", "new.csv", "report.html", "run", "table.csv"]
    assert os.listdir(here) == []


@posix
@pytest.mark.parametrize("mode", [0o600, 0o640, 0o400, 0o664])
def test_a_new_file_is_never_more_open_than_the_one_it_replaces(mode, tmp_path):
    path = tmp_path / "file"
    path.touch()
    path.chmod(mode)
    with replacing(path) as stream:
        assert os.fstat(stream.fileno()).st_mode & 0o777 & ~mode == 0
    assert path.stat().st_mode & 0o777 == mode


@posix
@pytest.mark.parametrize(("allowed", "mode"), [(True, 0o640), (False, 0o600)])
def test_no_other_group_gains_a_file(allowed, mode, tmp_path, monkeypatch):
    def refuse(*_):
        raise PermissionError

    path = tmp_path / "file"
    path.touch(0o640)
    group = next((each for each in os.getgroups() if each != os.getegid()), os.getegid() + 1)
    try:
        os.chown(path, -1, group)
    except OSError:
        pytest.skip("needs a second group")
    if not allowed:
        monkeypatch.setattr(os, "chown", refuse)
    with replacing(path):
        pass
    assert (path.stat().st_gid == group, path.stat().st_mode & 0o777) == (allowed, mode)


def test_an_access_list_is_kept(tmp_path):
    path, name, nobody = tmp_path / "file", "system.posix_acl_access", 2**32 - 1
    # The owner and user 1234 may read. The group may not, although the mode shows 0640.
    entries = [(1, 6, nobody), (2, 4, 1234), (4, 0, nobody), (16, 4, nobody), (32, 0, nobody)]
    packed = struct.pack("<I", 2) + b"".join(struct.pack("<HHI", *each) for each in entries)
    path.touch()
    try:
        os.setxattr(path, name, packed)
    except (AttributeError, OSError):
        pytest.skip("needs access lists")
    with replacing(path):
        pass
    assert os.getxattr(path, name) == packed


def test_all_files_are_synced_whole_before_any_is_renamed(study, tmp_path, monkeypatch):
    synced = {}

    def sync(descriptor):
        if not any((tmp_path / name).exists() for name in FILES):
            synced[os.fstat(descriptor).st_ino] = os.fstat(descriptor).st_size

    monkeypatch.setattr(os, "fsync", sync)
    write_outputs(study.results, tmp_path)
    assert synced == {(tmp_path / name).stat().st_ino: (tmp_path / name).stat().st_size for name in FILES}


@pytest.mark.parametrize("name", FILES)
def test_a_failed_write_names_its_own_file_and_replaces_none(name, study, tmp_path, monkeypatch):
    def sync(descriptor):
        if any(os.path.samestat(os.fstat(descriptor), each.stat()) for each in tmp_path.glob(f".{name}*")):
            raise OSError(errno.ENOSPC, "No space left on device")

    for each in FILES:
        (tmp_path / each).write_text("earlier")
    monkeypatch.setattr(os, "fsync", sync)
    with pytest.raises(tenfold.InputError, match=f"Cannot write .*{name}: No space"):
        write_outputs(study.results, tmp_path)
    assert {each.name: each.read_text() for each in tmp_path.iterdir()} == dict.fromkeys(FILES, "earlier")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_report_with_no_room_is_the_file_named(study, tmp_path):
    (tmp_path / "report.html").symlink_to("/dev/full")
    with pytest.raises(tenfold.InputError, match=r"report\.html: No space"):
        write_outputs(study.results, tmp_path)


def test_an_earlier_model_does_not_pass_for_a_winner_that_cannot_be_saved(study, tmp_path):
    write_outputs(study.results, tmp_path)
    with pytest.warns(tenfold.TenfoldWarning, match=r"model\.earlier\.tenfold"):
        tenfold.fit(mixed_frame(), "y", models={"mine": Ridge()}, folds=2, out=tmp_path)
    assert not (tmp_path / "model.tenfold").exists()
    assert tenfold.load(tmp_path / "model.earlier.tenfold").name == "baseline"


@posix
def test_a_model_saved_to_an_appending_descriptor_opens(study, tmp_path):
    with open(tmp_path / "model", "ab") as stream:
        tenfold.save(study.model, f"/dev/fd/{stream.fileno()}")
        assert os.fstat(stream.fileno()).st_size > 0
    assert tenfold.load(tmp_path / "model").name == "baseline"


def test_a_lack_of_memory_is_not_called_damage(study, tmp_path, monkeypatch):
    def fail(*_):
        raise MemoryError

    tenfold.save(study.model, tmp_path / "model")
    monkeypatch.setattr("tenfold.store.archive._read_array", fail)
    with pytest.raises(MemoryError):
        tenfold.load(tmp_path / "model")
