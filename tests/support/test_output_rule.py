"""radseek replaces only a file that it wrote, and whose checksum is unchanged."""

import errno
import os
import subprocess
import sys
from pathlib import Path

import pytest

from radseek import InputError
from radseek.support import cache
from radseek.support.files import write_bytes
from radseek.support.outputs import check_replaceable, compute_checksum, is_within, write_output


def test_replaces_unchanged_output_after_cache_is_cleared(tmp_path, monkeypatch):
    monkeypatch.setenv("RADSEEK_CACHE", str(tmp_path / "cache"))
    write_output(b"first", tmp_path / "out.csv")
    cache.clear()
    cache.prune(0)
    write_output(b"second", tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_bytes() == b"second"


@pytest.mark.parametrize(("name", "content"), [("out.csv", b"edited"), ("copy.csv", b"first")])
def test_refuses_edited_output_and_unrecorded_file(tmp_path, name, content):
    write_output(b"first", tmp_path / "out.csv")
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name} exists"):
        write_output(b"second", tmp_path / name)
    assert (tmp_path / name).read_bytes() == content


def test_replaces_empty_file_but_not_directory(tmp_path):
    (tmp_path / "out.csv").touch()
    write_output(b"first", tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_bytes() == b"first"
    with pytest.raises(InputError, match="not a regular file"):
        write_output(b"first", tmp_path)


def test_uses_only_checksums_passed_by_directory(tmp_path):
    write_output(b"first", tmp_path / "out.csv")
    check_replaceable(tmp_path / "out.csv", {compute_checksum(b"first")})
    with pytest.raises(InputError, match="give another --out"):
        check_replaceable(tmp_path / "out.csv", set(), "give another --out")


def test_output_stays_replaceable_after_full_disk(tmp_path, monkeypatch):
    write_output(b"first", tmp_path / "out.csv")
    write = Path.write_bytes

    def write_until_full(path, content):
        write(path, content[:3] if content == b"second" else content)
        if content == b"second":
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", write_until_full)
    with pytest.raises(OSError, match=r"out\.csv"):
        write_output(b"second", tmp_path / "out.csv")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"first"]
    write_output(b"third", tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_bytes() == b"third"


def test_next_write_deletes_temporary_files_of_killed_process(tmp_path):
    script = """
import os, pathlib
from radseek.support.files import write_atomically
writes = [write_atomically(pathlib.Path(name)) for name in ("out.csv", "other.csv")]
for write in writes:
    write.__enter__().write_text("partial")
os._exit(0)
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    write_bytes(b"complete", tmp_path / "out.csv")
    [recent_temporary_path] = tmp_path.glob(".*")  # other.csv may still be being written
    os.utime(recent_temporary_path, (0, 0))
    write_bytes(b"complete", tmp_path / "out.csv")
    assert [path.name for path in tmp_path.iterdir()] == ["out.csv"]


def test_expands_tilde(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("USERPROFILE", str(tmp_path))
    write_output(b"first", "~/out.csv")
    assert (tmp_path / "out.csv").read_bytes() == b"first"
    assert is_within("~/out.csv", [tmp_path])


def test_is_within_follows_case_insensitive_file_system(tmp_path, monkeypatch):
    (scans := tmp_path / "scans").mkdir()
    stat = os.stat
    monkeypatch.setattr(
        os, "stat", lambda path, **options: stat(str(path).replace("Scans", "scans"), **options)
    )
    assert is_within(tmp_path / "Scans/new/sheet.png", [scans])
    assert not is_within(tmp_path / "scans2/sheet.png", [scans])
    assert not is_within(scans / "..", [scans])
