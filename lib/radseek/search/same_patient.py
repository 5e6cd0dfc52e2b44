"""Find the gallery images that belong to a query's patient."""

import logging
import os
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from radseek.collection.collection import Collection
from radseek.collection.directory_walk import list_files, read_file_signatures
from radseek.collection.groups import remove_placeholder_id
from radseek.collection.images import decode_image
from radseek.collection.scan import compute_pseudonym, is_placeholder_id, scan_files
from radseek.errors import InputError
from radseek.support.text import normalize_text

_log = logging.getLogger("radseek")


def iter_same_patient_masks(
    gallery: Collection, examples: Collection, gallery_indices: NDArray
) -> Iterator[NDArray[np.bool_]]:
    """Yield for each example a mask of the gallery images in its patient's group.

    `gallery_indices` has each example's row in the gallery, or -1. An example outside the gallery
    is matched by its patient id, and raises `InputError` if it has none.
    """
    group_codes, groups = pd.factorize(gallery.table["group"])
    gallery_ids, example_ids = _PatientIds(gallery), _PatientIds(examples)
    if len(groups) == gallery.table["digest"].nunique() and not gallery_ids.has_ids():
        _log.warning("%s names no patients, so only the example itself is excluded", gallery.name)
    is_same_source = examples.root is not None and examples.root == gallery.root
    for row, gallery_row in enumerate(gallery_indices):
        is_match = np.arange(len(gallery)) == gallery_row
        if is_same_source:
            is_match |= gallery.table["group"].eq(examples.table["group"].iat[row]).to_numpy()
        elif gallery_row < 0:
            is_match = gallery_ids.match_patient(*example_ids.read_patient(row))
        yield np.isin(group_codes, group_codes[is_match])


class _PatientIds:
    """The patient ids of a collection, from its table and from its DICOM headers.

    The cache holds only keyed hashes of the headers' ids. A query's id is hashed with the same key
    and compared in memory, so it is never stored.
    """

    def __init__(self, collection: Collection) -> None:
        self.collection = collection

    @cached_property
    def _table_ids(self) -> NDArray[np.str_]:
        if self.collection.patient_column is None:
            return np.full(len(self.collection), "")
        cells = self.collection.get_metadata()[self.collection.patient_column]
        ids = ["" if is_placeholder_id(cell) else normalize_text(cell) for cell in cells]
        return np.array(remove_placeholder_id(ids), str)

    @cached_property
    def _pseudonyms_and_secret(self) -> tuple[NDArray[np.str_], bytes]:
        if (root := self.collection.root) is None:
            return np.full(len(self.collection), ""), b""
        files = [path.removeprefix(f"{root}{os.sep}") for path in self.collection.table["path"]]
        results, secret = scan_files(root, files, read_file_signatures(root, list_files(root)))
        return np.array(remove_placeholder_id([result.patient for result in results]), str), secret

    def has_ids(self) -> bool:
        """Return whether any image has a patient id."""
        return any(self._table_ids) or any(self._pseudonyms_and_secret[0])

    def read_patient(self, row: int) -> tuple[str, str]:
        """Return the patient id of one image, and the id's issuer or ""."""
        name, path = self.collection.table[["image", "path"]].iloc[row]
        if path:
            header = decode_image(Path(path)).header
            if not is_placeholder_id(header.patient):
                return header.patient, header.issuer
        if not self._table_ids[row]:
            raise InputError(
                f"{name}: exclude_same_patient needs an image of the archive or a DICOM file with "
                "a PatientID, and this is neither. Search without that option."
            )
        return str(self._table_ids[row]), ""

    def match_patient(self, patient_id: str, issuer: str) -> NDArray[np.bool_]:
        """Return a mask of the images that have this id in the table or in their header."""
        pseudonyms, secret = self._pseudonyms_and_secret
        is_header_match = pseudonyms == compute_pseudonym(patient_id, secret, issuer)
        return is_header_match | (self._table_ids == normalize_text(patient_id))
