import csv
import errno
import mmap
import os
import weakref
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from radseek import InputError
from radseek.support import cache
from radseek.support.files import write_bytes, write_csv


@pytest.fixture
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("RADSEEK_CACHE", str(tmp_path))
    return tmp_path


@pytest.mark.parametrize(
    "damage", [lambda b: b"", lambda b: b[:-3], lambda b: b.replace(b"right", b"wrong")]
)
def test_recomputes_corrupt_entry(damage, monkeypatch, tmp_path):
    monkeypatch.setenv("RADSEEK_CACHE", str(tmp_path))
    cache.store("key", "right")
    assert cache.get_or_compute("key", lambda: "again") == "right"
    [entry] = tmp_path.rglob("key")
    entry.write_bytes(damage(entry.read_bytes()))
    assert cache.get_or_compute("key", lambda: "again") == "again"


def test_full_disk_keeps_result_and_previous_output(monkeypatch, tmp_path, caplog):
    write_csv(pd.DataFrame({"a": [1]}), tmp_path / "out.csv")
    open_path = Path.open

    def open_on_full_disk(path, mode="r", *args, **options):
        if "w" in mode:
            open_path(path, "wb").close()
            raise OSError(errno.ENOSPC, "No space left on device")
        return open_path(path, mode, *args, **options)

    monkeypatch.setattr(Path, "open", open_on_full_disk)
    assert cache.get_or_compute("no-room", lambda: 7) == 7
    assert "cannot be written (No space left on device)" in caplog.text
    with pytest.raises(OSError, match=r"out\.csv"):
        write_csv(pd.DataFrame({"a": [2]}), tmp_path / "out.csv")
    assert [file.read_text("utf-8-sig") for file in tmp_path.iterdir()] == ["a\n1\n"]


def test_csv_escapes_formulas_but_not_negative_numbers(tmp_path):
    write_csv(pd.DataFrame({"=a": ["=1+1", "@x"], "b": [-1.5, 2]}), tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text("utf-8-sig") == "'=a,b\n'=1+1,-1.5\n'@x,2\n"


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX permissions and links")
def test_atomic_write_keeps_link_and_permissions(tmp_path):
    (tmp_path / "real.csv").touch(0o600)
    (tmp_path / "link.csv").symlink_to("real.csv")
    write_csv(pd.DataFrame({"a": [1]}), tmp_path / "link.csv")
    assert (tmp_path / "real.csv").read_text("utf-8-sig") == "a\n1\n"
    assert (tmp_path / "real.csv").stat().st_mode & 0o777 == 0o600
    with pytest.raises(InputError, match="not a regular file"):
        write_csv(pd.DataFrame(), tmp_path)


def test_csv_has_bom_and_quotes_carriage_return(tmp_path):
    write_csv(pd.DataFrame({"a": ["ä\r=1+1"]}), tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(newline="", encoding="utf-8") as file:
        assert list(csv.reader(file)) == [["\ufeffa"], ["ä\r=1+1"]]


def test_large_array_round_trips_and_corruption_is_detected(monkeypatch, tmp_path):
    monkeypatch.setenv("RADSEEK_CACHE", str(tmp_path))
    value = np.arange(1_000_001.0), np.asfortranarray(np.eye(3, 5, dtype=np.int8))
    cache.store("key", value)
    assert all(map(np.array_equal, cache.load("key"), value, strict=True))
    [entry] = tmp_path.rglob("key*.data")
    with entry.open("r+b") as file:
        file.seek(5_000_003)
        file.write(b"\xff")
    assert cache.load("key") is None


@given(st.lists(st.lists(st.integers(0, 30), min_size=8, max_size=20), min_size=1, max_size=3))
def test_computes_rows_only_once(requests):
    table, computed = cache.make_key("rows", requests, os.urandom(8)), []
    for numbers in requests:

        def compute(indices, numbers=numbers):
            computed.extend(numbers[index] for index in indices)
            return (np.full((1, 2), numbers[index]) for index in indices)

        names = list(map(str, numbers))
        assert cache.map_rows(table, names, compute)[np.arange(8)][:, 1].tolist() == numbers[:8]
        assert cache.get_or_compute_rows(table, names, compute)[:, 1].tolist() == numbers
    assert len(computed) == len(set(computed))


def test_pruning_enforces_limit_and_keeps_recently_used_entry(monkeypatch, tmp_path):
    monkeypatch.setenv("RADSEEK_CACHE", str(tmp_path))
    monkeypatch.setenv("RADSEEK_CACHE_GB", "0.001")
    cache.store(cache.make_key("used"), np.zeros(25_000))
    for number in range(12):
        cache.store(cache.make_key(number), np.zeros(25_000))
        for file in tmp_path.rglob(str(cache.make_key(number))):
            os.utime(file, (number, number))
        assert cache.load(cache.make_key("used")) is not None
    assert 0 < cache.measure_size() <= 1_000_000
    assert cache.load(cache.make_key(0)) is None


def get_row_numbers(table, count, computed):
    def compute(indices):
        computed.extend(indices)
        yield np.array(indices)[:, None]

    return cache.get_or_compute_rows(table, list(map(str, range(count))), compute).ravel().tolist()


def test_merges_small_blocks_without_losing_rows(monkeypatch, tmp_path):
    monkeypatch.setenv("RADSEEK_CACHE", str(tmp_path))
    table, computed = cache.make_key("rows"), []
    for count in range(8, 108):
        assert get_row_numbers(table, count, computed) == list(range(count))
    assert computed == list(range(107))
    assert len(list(tmp_path.rglob("*.names"))) <= 16


@pytest.mark.parametrize("suffix", ["", ".names"])
def test_replaces_corrupt_block(suffix, monkeypatch, tmp_path):
    monkeypatch.setenv("RADSEEK_CACHE", str(tmp_path))
    get_row_numbers(cache.make_key("rows"), 8, [])
    before, [names] = cache.measure_size(), tmp_path.rglob("*.names")
    names.with_suffix(suffix).write_bytes(bytes(128))
    assert get_row_numbers(cache.make_key("rows"), 8, []) == list(range(8))
    assert cache.measure_size() == before


@pytest.mark.parametrize("delete_entries", [cache.clear, lambda: cache.prune(0)])
def test_never_deletes_user_files_in_cache_directory(delete_entries, monkeypatch, tmp_path):
    monkeypatch.setenv("RADSEEK_CACHE", str(tmp_path))
    user_files = {tmp_path / "store" / name for name in ("CR/a.dcm", "01/0123.dcm", "notes.txt")}
    for file in user_files:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("mine")
    table = cache.make_key("rows")
    get_row_numbers(table, 8, [])
    get_row_numbers(table.make_child_key("more"), 8, [])
    cache.store(cache.make_key("value"), 1)
    delete_entries()
    assert {file for file in tmp_path.rglob("*") if file.is_file()} == user_files
    assert cache.measure_size() == 0


@pytest.fixture
def windows_file_locking(monkeypatch):
    """Make os.replace and os.unlink fail on a memory-mapped file, as they do on Windows."""
    inodes_by_mapping, create_mapping = weakref.WeakKeyDictionary(), mmap.mmap

    def create_tracked_mapping(descriptor, *args, **options):
        mapping = create_mapping(descriptor, *args, **options)
        inodes_by_mapping[mapping] = os.fstat(descriptor).st_ino
        return mapping

    def refuse_mapped_files(function):
        def call_checked(*paths, **options):
            with suppress(FileNotFoundError):
                inode = os.stat(paths[-1], dir_fd=options.get("dir_fd")).st_ino
                if inode in inodes_by_mapping.values():
                    raise PermissionError(errno.EACCES, "Access is denied")
            return function(*paths, **options)

        return call_checked

    monkeypatch.setattr(mmap, "mmap", create_tracked_mapping)
    monkeypatch.setattr(os, "replace", refuse_mapped_files(os.replace))
    monkeypatch.setattr(os, "unlink", refuse_mapped_files(os.unlink))


@pytest.mark.usefixtures("windows_file_locking")
@pytest.mark.parametrize("delete", [cache.delete_entry, lambda key: cache.clear()])
def test_replaces_and_deletes_mapped_entry_on_windows(delete, cache_directory):
    key = cache.make_key("model")
    cache.store(key, np.zeros(600_000))
    first = cache.load(key)
    assert cache.store(key, first + 1)
    second = cache.load(key)
    assert (first[0], second[0]) == (0, 1)
    delete(key)
    assert cache.load(key) is None
    assert cache.measure_size() > first.nbytes  # the simulation keeps mapped files
    del first, second
    cache.store(key, "small")
    assert cache.measure_size() < 1000


def test_deletes_phantoms_of_other_versions(cache_directory):
    old, current = (cache.get_cache_directory() / f"phantoms-{digit * 32}" for digit in "01")
    for directory in (old, current):
        write_bytes(b"pixels", directory / "image.png")
    cache.delete_old_phantoms(current)
    assert list(cache_directory.rglob("*.png")) == [current / "image.png"]
