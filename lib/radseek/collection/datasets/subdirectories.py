"""Infer splits, patients, classes and masks from file paths. docs/data.md lists the rules."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from radseek.collection.labels.records import SPLITS
from radseek.support.text import normalize_text

#: A directory that only holds images or one download batch of them, such as images_001.
_CONTAINER = re.compile(
    r"(images?|imgs?|data|dataset|dicom|export|scans)([ _-]?\d+)?|(.*[ _-])?(batch|part)[ _-]?\d+",
    re.IGNORECASE,
)
_PATIENT = re.compile(
    r"(patient|subject|participant|case|sub|pat|pt)[ _-]?\d+|p\d{3,}", re.IGNORECASE
)
_MASK_DIRECTORY = re.compile(r"(.*[ _-])?(masks?|segmentations?|ground[ _-]?truth)", re.IGNORECASE)
_MASK_SUFFIX = re.compile(r"[ _-](mask|seg|segmentation)([ _-]?\d+)?$", re.IGNORECASE)
_DICOM_UID = re.compile(r"[012](\.\d+){5,}")
_BODY_PART = re.compile(
    r"\b(abdomen|ankle|arm|breast|chest|clavicle|cranium|elbow|feet|femur|finger|foot|forearm|hand"
    r"|head|hip|humerus|knee|leg|lung|neck|pelvis|rib|shoulder|sinus|skull|[ctl]?spine|thigh"
    r"|thorax|tibia|toe|wrist)s?\b"
)


def _get_directories(files: Sequence[str]) -> list[str]:
    return [file.rpartition("/")[0] for file in files]


def _parse_directories(directories: Sequence[str]) -> dict[str, tuple[str, list[str]]]:
    """Return, for each directory, the split that its path names and the path's other names."""
    paths = {directory: directory.split("/") if directory else [] for directory in set(directories)}
    names = {name.lower() for path in paths.values() for name in path}
    # With no train/ or test/ beside it, a directory called "valid" is a class.
    splits = SPLITS if names & {"train", "training", "test", "testing"} else {}
    return {
        directory: (
            next((splits[name.lower()] for name in path if name.lower() in splits), ""),
            [name for name in path if name.lower() not in splits],
        )
        for directory, path in paths.items()
    }


def infer_splits(files: Sequence[str]) -> list[str]:
    """Return "train", "test" or "" for each file."""
    directories = _get_directories(files)
    parsed = _parse_directories(directories)
    return [parsed[directory][0] for directory in directories]


def infer_patients(files: Sequence[str]) -> list[str]:
    """Return the directory on each file's path that is named like patient00017, or ""."""
    directories = _get_directories(files)
    patients = {
        directory: next(filter(_PATIENT.fullmatch, directory.split("/")), "").lower()
        for directory in set(directories)
    }
    return [patients[directory] for directory in directories]


def _select_class_candidates(path: list[str]) -> list[str]:
    """Return the names above any patient's directory that are neither containers nor its prefix."""
    for depth, patient in enumerate(path):
        if _PATIENT.fullmatch(patient):
            # MIMIC-CXR files the patient p10000032 under p10.
            path = [
                name
                for name in path[:depth]
                if not (name[-1].isdigit() and patient.startswith(name))
            ]
            break
    return [name for name in path if not _CONTAINER.fullmatch(name)]


def _find_wrappers(paths: dict[str, list[str]], file_counts: Counter[str]) -> set[str]:
    """Return the top directories that contain the classes, and are not classes themselves."""
    direct_counts: Counter[str] = Counter()
    nested_counts: dict[str, Counter[str]] = defaultdict(Counter)
    for directory, path in paths.items():
        if len(path) == 1:
            direct_counts[path[0]] += file_counts[directory]
        elif path:
            nested_counts[path[0]][path[1]] += file_counts[directory]
    top_names = direct_counts.keys() | nested_counts.keys()

    def is_wrapper(top: str) -> bool:
        repeated = [name for name in nested_counts[top] if name in top_names and name != top]
        is_second_copy = len(repeated) > len(nested_counts[top]) / 2
        is_mostly_nested = nested_counts[top].total() > direct_counts[top]
        return is_mostly_nested and (len(top_names) == 1 or is_second_copy)

    return set(filter(is_wrapper, list(nested_counts)))


def infer_classes(files: Sequence[str]) -> list[str]:
    """Return each file's top directory that is no split, container, patient or wrapper, or ""."""
    directories = _get_directories(files)
    paths = {
        directory: _select_class_candidates(path)
        for directory, (_, path) in _parse_directories(directories).items()
    }
    file_counts = Counter(directories)
    while wrappers := _find_wrappers(paths, file_counts):
        for path in paths.values():
            if path and path[0] in wrappers:
                del path[0]
    return [next(iter(paths[directory]), "") for directory in directories]


def find_masks(files: Sequence[str]) -> set[str]:
    """Return the files that repeat an image's name in a masks directory, or with "_mask" added."""
    mask_directories = {
        directory
        for directory in set(_get_directories(files))
        if any(map(_MASK_DIRECTORY.fullmatch, directory.split("/")))
    }
    image_stems, mask_stems = set(), {}
    for file in files:
        directory, _, name = file.rpartition("/")
        stem, suffix_count = _MASK_SUFFIX.subn("", posixpath.splitext(name)[0])
        if suffix_count or directory in mask_directories:
            mask_stems[file] = stem
        else:
            image_stems.add(stem)
    return {file for file, stem in mask_stems.items() if stem in image_stems}


def _is_below_named_directory(
    directory: str, file: str, patient_directories: Sequence[str]
) -> bool:
    """Return whether a directory on a file's path is, or is inside, one that names its patient."""
    if not patient_directories:
        return False
    path = file.split("/")
    return directory in path[path.index(patient_directories[0]) :]


def find_patient_directories(
    files: Sequence[str],
    classes: Sequence[str],
    patients: Sequence[str],
    named_directories: Sequence[Sequence[str]],
) -> set[str]:
    """Return the `classes` that DICOM headers show to be patients or studies, as in a PACS export.

    For each file, `patients` has its patient or study, and `named_directories` has the
    directories on its path that contain its patient's name or number.
    """
    patients_by_class: dict[str, set[str]] = defaultdict(set)
    for directory, patient in zip(classes, patients, strict=True):
        patients_by_class[directory].add(patient)
    patients_by_class.pop("", None)
    candidates = {
        name
        for name in patients_by_class
        if not _BODY_PART.search(normalize_text(name).replace("_", " "))
    }
    identifying = {
        directory
        for file, directory, names in zip(files, classes, named_directories, strict=True)
        if _is_below_named_directory(directory, file, names)
    }
    identifying |= set(filter(_DICOM_UID.fullmatch, patients_by_class))
    # The directories of an anonymised export have other names, but each still holds one patient.
    sole_patients = {
        min(patients_by_class[name]) for name in candidates if len(patients_by_class[name]) == 1
    } - {""}
    is_one_per_patient = len(sole_patients) >= max(2, 0.9 * len(patients_by_class))
    # Among other patients' directories, one called Hand is a patient's too.
    is_mostly_identifying = (
        identifying & candidates and len(identifying) > len(patients_by_class) / 2
    )
    if is_one_per_patient or is_mostly_identifying:
        return set(patients_by_class)
    return identifying & candidates
