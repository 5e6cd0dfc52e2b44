"""Decode each file of a directory once. Later scans compare only the files' signatures."""

import hmac
import secrets
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from radseek.collection import image_cache, images
from radseek.collection.directory_walk import IMAGE_SUFFIXES, FileSignature
from radseek.collection.reading import formats
from radseek.collection.reading.decoded_image import (
    FREE_TEXT_FIELDS,
    NotAnImageError,
    UnknownFormatError,
)
from radseek.collection.reading.identifiers import contains_identifier
from radseek.errors import InputError
from radseek.support import cache
from radseek.support.parallel import map_parallel
from radseek.support.text import normalize_text

#: A free-text value is used as a label only if it occurs for at least this many patients,
MIN_PATIENTS_PER_LABEL = 2
#: or in this many studies, since an anonymiser may have given all patients the same id.
MIN_STUDIES_PER_LABEL = 20
_CHECKPOINT_INTERVAL_SECONDS = 20
# fmt: off
_PLACEHOLDER_IDS = {
    "", "anon", "anonymous", "anonymized", "anonymised", "unknown", "none", "null", "na", "nan",
    "noid", "removed", "deidentified", "patient", "patientid",
}
# fmt: on


class FileScanResult(NamedTuple):
    """The result of decoding one file. With neither `digest` nor `reason`, it is not an image."""

    digest: str = ""
    size: str = ""
    colour_digest: str = ""
    reason: str = ""  # why the file cannot be read
    is_cacheable: bool = True  # False after an I/O error, which may be transient
    patient: str = ""  # a pseudonym, as is `study`
    study: str = ""
    body_part: str = ""
    view: str = ""
    patient_directories: tuple[str, ...] = ()  # the directories on its path that name its patient


def is_placeholder_id(patient: str) -> bool:
    """Return whether a patient id is empty, or a placeholder such as "anonymous"."""
    return "".join(filter(str.isalnum, patient.casefold())) in _PLACEHOLDER_IDS


def compute_pseudonym(patient: str, secret: bytes, issuer: str = "") -> str:
    """Return the HMAC of a patient id and its issuer, or "" for a placeholder."""
    if is_placeholder_id(patient):
        return ""
    message = f"{issuer}\\{patient.strip()}".casefold().encode(errors="replace")
    return hmac.digest(secret, message, "sha256").hex()[:32]


def scan_file(path: Path, relative_path: str = "", secret: bytes = b"") -> FileScanResult:
    """Decode a file, and keep its preprocessed image.

    `relative_path` is the file's path in a scanned directory, or "" if it was named individually.
    """
    try:
        image = images.decode_image(path)
    except NotAnImageError as error:
        # In a directory, a file of another type is reported only if it has an image's suffix.
        has_image_suffix = relative_path.lower().endswith(IMAGE_SUFFIXES)
        is_invalid_image = isinstance(error, UnknownFormatError) and has_image_suffix
        return FileScanResult(reason=str(error) if is_invalid_image or not relative_path else "")
    except (InputError, OSError) as error:
        reason = images.describe_read_error(error)
        return FileScanResult(reason=reason, is_cacheable=isinstance(error, InputError))
    digest, colour_digest = map(images.compute_pixel_digest, (image.pixels, image.colour))
    store_pixels = image_cache.store_on_disk if relative_path else image_cache.store_in_memory
    store_pixels(digest, image.pixels)
    if image.colour is not None:
        store_pixels(colour_digest, image.colour)
    header = image.header
    directories = relative_path.split("/")[:-1] if header.identifiers else []
    return FileScanResult(
        digest,
        "{}x{}".format(*image.size),
        colour_digest,
        patient=compute_pseudonym(header.patient, secret, header.issuer),
        study=compute_pseudonym(header.study, secret),
        body_part=header.body_part,
        view=header.view,
        patient_directories=tuple(
            name for name in directories if contains_identifier(name, header.identifiers)
        ),
    )


def _find_changed_files(
    files: Sequence[str], signatures: Mapping[str, FileSignature], records: Mapping[str, tuple]
) -> list[str]:
    """Return the `files` whose record, a pair of a signature and a result, is absent or stale."""
    return [
        file
        for file in files
        if file not in records or signatures[file] is None or records[file][0] != signatures[file]
    ]


def scan_files(
    root: Path, files: Sequence[str], signatures: Mapping[str, FileSignature]
) -> tuple[list[FileScanResult], bytes]:
    """Return a result for each of `files`, and the secret key of the directory's pseudonyms.

    `signatures` covers every file below `root`. The cached pixels of deleted files are evicted.
    """
    key = cache.make_key(scan_files, str(root))
    state: tuple[bytes, dict[str, tuple]] = cache.load(key) or (secrets.token_bytes(32), {})
    secret, records = state
    changed_files = _find_changed_files(files, signatures, records)
    deleted_files = records.keys() - signatures.keys()
    for file in deleted_files:
        del records[file]

    def save_checkpoint() -> None:
        scanned = (FileScanResult._make(result) for _, result in records.values())
        digests = (digest for result in scanned for digest in (result.digest, result.colour_digest))
        image_cache.update_manifest(root, filter(None, digests))
        # An empty directory may be the mount point of a disconnected drive.
        if signatures and (changed_files or deleted_files):
            cache.store(key, (secret, records))

    checkpoint_time = time.monotonic()
    results = map_parallel(
        lambda file: scan_file(root / file, file, secret), changed_files, "Reading"
    )
    try:
        for file, result in zip(changed_files, results, strict=True):
            # Plain tuples unpickle fastest.
            records[file] = signatures[file] if result.is_cacheable else None, tuple(result)
            if time.monotonic() - checkpoint_time > _CHECKPOINT_INTERVAL_SECONDS:
                save_checkpoint()
                checkpoint_time = time.monotonic()
    finally:
        save_checkpoint()
    image_cache.evict_deleted_directories()
    return [FileScanResult._make(records[file][1]) for file in files], secret


def _withhold_rare_values(
    values: Sequence[str | None], scan_results: Sequence[FileScanResult]
) -> list[str | None]:
    """Replace with None each value that occurs for too few patients, as it may identify one."""
    patients, studies = defaultdict(set), defaultdict(set)
    normalized_values = [normalize_text(value or "") for value in values]
    for value, result in zip(normalized_values, scan_results, strict=True):
        patients[value].add(result.patient or result.study or result.digest)
        studies[value].add(result.study)
    common_values = {""} | {
        value
        for value in patients
        if len(patients[value]) >= MIN_PATIENTS_PER_LABEL
        or len(studies[value]) >= MIN_STUDIES_PER_LABEL
    }
    return [
        value if normalized in common_values else None
        for value, normalized in zip(values, normalized_values, strict=True)
    ]


def scan_field(
    root: Path, files: Sequence[str], signatures: Mapping[str, FileSignature], field: str
) -> list[str | None]:
    """Return the DICOM `field` of each of `files`: "" if it is absent, and None if it is withheld.

    Free text is withheld if it matches the patient's name or number, or occurs for only one
    patient. The cache holds only the requested field, and no withheld value.
    """
    key = cache.make_key(scan_field, str(root), field)
    cached_records = cache.load(key) or {}

    def read_field(file: str) -> str | None:
        with images.report_read_errors(root / file):
            return formats.read_label_field(root / file, field)

    changed_files = _find_changed_files(files, signatures, cached_records)
    new_values = dict(
        zip(changed_files, map_parallel(read_field, changed_files, "Reading"), strict=True)
    )
    values = [new_values[file] if file in new_values else cached_records[file][1] for file in files]
    if field in FREE_TEXT_FIELDS:
        values = _withhold_rare_values(values, scan_files(root, files, signatures)[0])
    records = {
        file: (signatures[file], value)
        for file, value in zip(files, values, strict=True)
        if value is not None
    }
    if records != cached_records:
        cache.store(key, records)
    return values
