"""Find the file that a table's row names, however the name was typed."""

import os
import posixpath
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from radseek.collection.directory_walk import IMAGE_SUFFIXES
from radseek.support.outputs import resolve_path
from radseek.support.text import normalize_text


def make_printable(name: str) -> str:
    """Return a file name that can be encoded as UTF-8, whatever bytes the disk holds."""
    if name.isascii():
        return name
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")


class FileResolver:
    """Finds the `files`, relative to `root`, that a name could mean. The exact match is first.

    A name may omit directories, the extension or leading zeros, and may differ in case. One that
    starts with "./" must give every directory.
    """

    def __init__(self, files: Sequence[str], root: Path) -> None:
        self.root = root
        self.files_by_path = {make_printable(file): file for file in files}

    @cached_property
    def _files_by_ending(self) -> tuple[dict[str, list[str]], ...]:
        """The files under each ending of their paths: whole, without extension, and as a number."""
        endings, stems, numbers = defaultdict(list), defaultdict(list), defaultdict(list)
        for path, file in self.files_by_path.items():
            parts = normalize_text(path).split("/")
            for start in range(len(parts)):
                ending = "/".join(parts[start:])
                endings[ending].append(file)
                stems[stem := posixpath.splitext(ending)[0]].append(file)
            if stem.isdecimal():
                numbers[stem.lstrip("0")].append(file)
        return endings, stems, numbers

    def _is_root(self, directory: str) -> bool:
        if posixpath.basename(directory) == self.root.name:
            return True
        return "\0" not in directory and os.fspath(resolve_path(directory)) == str(self.root)

    def _match_through_root(self, name: str) -> list[str]:
        """Return the file if `name` starts with the root's path, as one typed in a shell may."""
        parts = name.split("/")
        for start in range(1, len(parts)):
            file = self.files_by_path.get("/".join(parts[start:]))
            if file and self._is_root("/".join(parts[:start])):
                return [file]
        return []

    def __call__(self, name: str) -> list[str]:
        is_anchored = name.startswith(("./", ".\\"))
        if name not in self.files_by_path:
            name = posixpath.normpath(name.replace("\\", "/"))
        if name in self.files_by_path:
            return [self.files_by_path[name]]
        if files := self._match_through_root(name):
            return files

        endings, stems, numbers = self._files_by_ending
        name = normalize_text(name).removeprefix(normalize_text(f"{self.root}/"))
        # The end of a DICOM UID looks like an extension, so only an image format's may differ.
        stem = posixpath.splitext(name)[0] if name.endswith(IMAGE_SUFFIXES) else name
        files = endings.get(name) or stems.get(name) or stems.get(stem, [])
        # A spreadsheet drops the zeros of 00017, and pandas may write it as 17.0.
        if not files and (number := name.removesuffix(".0")).isdecimal():
            files = numbers.get(number.lstrip("0"), [])
        return [file for file in files if not is_anchored or file.count("/") == name.count("/")]
