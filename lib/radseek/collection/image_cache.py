"""Keep decoded images for reuse, and for no longer than their files exist.

A directory's preprocessed images are cached on disk under their digests. A manifest for
each directory lists those digests, and an image is evicted when no manifest lists it. Files
that are named individually, as queries are, have no manifest, and so are held only in memory.
The grey and the colour pixels of an image are two entries, each under its own digest.
"""

import hashlib
import threading
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from radseek.collection.reading.decoded_image import MAX_IMAGE_SIDE
from radseek.features.grey import Grey
from radseek.support import cache

_MIN_CACHED_PIXELS = 40_000  # a smaller image is decoded about as fast as it is loaded
_MAX_IMAGES_IN_MEMORY = 512
# No code is part of this key, so a later version of radseek finds the manifests of this one.
_MANIFESTS_KEY = cache.make_key("manifests of preprocessed images")

_memory_cache: dict[str, Grey] = {}
_memory_lock = threading.Lock()


class _Manifest(NamedTuple):
    directory: str
    device: int | None
    digests: NDArray[np.bytes_]


def _is_worth_caching(pixels: Grey) -> bool:
    """Return whether the image is large, or may have been downscaled from a large one."""
    height, width = pixels.shape[:2]
    return height * width > _MIN_CACHED_PIXELS or max(height, width) == MAX_IMAGE_SIDE


def _get_manifest_part(directory: str | Path) -> str:
    return f"{hashlib.sha256(bytes(Path(directory))).hexdigest()[:32]}.manifest"


def _get_device(path: Path) -> int | None:
    """Return the device number of `path`, or of its nearest ancestor that exists."""
    for candidate in (path, *path.parents):
        with suppress(OSError):
            return candidate.stat().st_dev
    return None


def _load_manifests() -> list[_Manifest]:
    stems = cache.list_parts(_MANIFESTS_KEY, ".manifest")
    manifests = (cache.load(_MANIFESTS_KEY, f"{stem}.manifest") for stem in stems)
    return [_Manifest(*fields) for fields in manifests if fields]


def load_cached_pixels(digest: str) -> Grey | None:
    """Return the preprocessed image with this digest, or None if it is not cached."""
    pixels = _memory_cache.get(digest)
    return cache.load(f"{digest}-pixels") if pixels is None else pixels.copy()


def store_in_memory(digest: str, pixels: Grey) -> None:
    """Keep a preprocessed image until the process exits, or until newer ones displace it."""
    with _memory_lock:
        _memory_cache[digest] = pixels
        if len(_memory_cache) > _MAX_IMAGES_IN_MEMORY:
            del _memory_cache[next(iter(_memory_cache))]


def store_on_disk(digest: str, pixels: Grey) -> None:
    """Cache a preprocessed image. The caller must list `digest` with `update_manifest`."""
    if _is_worth_caching(pixels):
        cache.store(f"{digest}-pixels", pixels)


def restore_on_disk(path: Path, digest: str, pixels: Grey) -> None:
    """Cache a pruned image again, if the manifest of a directory above `path` lists it."""
    if not _is_worth_caching(pixels):
        return
    manifests = (cache.load(_MANIFESTS_KEY, _get_manifest_part(parent)) for parent in path.parents)
    if any(digest.encode() in _Manifest(*fields).digests for fields in manifests if fields):
        store_on_disk(digest, pixels)


def update_manifest(directory: Path, digests: Iterable[str]) -> None:
    """Record the `digests` that `directory` now holds, and evict those that it no longer does."""
    part, current = _get_manifest_part(directory), np.array(sorted(set(digests)), "S32")
    device = _get_device(directory)
    previous = _Manifest(*cache.load(_MANIFESTS_KEY, part) or ("", device, current[:0]))
    if device != previous.device and not len(current):
        return  # the drive is disconnected, so its images have not been deleted
    if device == previous.device and np.array_equal(previous.digests, current):
        return
    # Eviction comes first, so that a killed process leaves no unlisted image.
    if len(removed := np.setdiff1d(previous.digests, current)):
        for manifest in _load_manifests():
            if manifest.directory != str(directory):
                removed = np.setdiff1d(removed, manifest.digests)
        for digest in removed.tolist():
            cache.delete_entry(f"{digest.decode()}-pixels")
    if len(current):
        cache.store(_MANIFESTS_KEY, (str(directory), device, current), part)
    else:
        cache.delete_entry(_MANIFESTS_KEY, part)


def evict_deleted_directories() -> None:
    """Evict the preprocessed images of every directory that has been deleted."""
    for manifest in _load_manifests():
        if not Path(manifest.directory).is_dir():
            update_manifest(Path(manifest.directory), [])
