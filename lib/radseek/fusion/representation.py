"""Choose colour, rotation invariance and the use of position, by cross-validation (notebook 21).

The candidates are compared on a small sample of the gallery, with a coarse form of the descriptor.
"""

from collections.abc import Sequence
from copy import copy
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from radseek.collection.collection import Collection
from radseek.collection.extraction import extract_features, fit_descriptor
from radseek.collection.images import Grey
from radseek.features.descriptor import Descriptor
from radseek.fusion.calibration import fit_inverse_temperature
from radseek.fusion.colour_histogram import ColourHistogram
from radseek.fusion.dinov2 import Dinov2
from radseek.fusion.patches import ROTATION_MATRIX, extract_patches, resize_to_side
from radseek.fusion.ridge import GroupHeldOutRidge, encode_groups
from radseek.fusion.rotation_average import RotationAverage
from radseek.fusion.vlad import POSITION_WEIGHT, Codebook, Vlad, compute_vlad
from radseek.methods.folds import compute_hold_out_groups
from radseek.support import cache
from radseek.support.vectors import normalize_l2, softmax

#: With fewer labelled images, cross-validation is too noisy, and the defaults are kept.
MIN_SAMPLE_SIZE = 40
MAX_SAMPLE_SIZE, MAX_IMAGES_PER_CLASS = 200, 20
#: An invariance is adopted only if it lowers the log loss by this many standard errors.
MIN_Z_SCORE = 2.5
#: Colour is a candidate only if at least this fraction of the gallery has colour. In a minority of
#: the images it is usually an overlay, such as an arrow.
MIN_COLOUR_FRACTION = 0.5
_PENALTY = 0.03
_COLOUR_WEIGHT = 2  # relative to the grey descriptor, as `colour_histogram.VECTOR_LENGTH` sets it


class Representation(NamedTuple):
    """What the descriptors of `fusion`, `dinov2` and `hybrid` use. The defaults suit radiographs.

    Attributes
    ----------
    colour : bool
        Whether a colour histogram is added, and the network sees colour.
    rotation_invariant : bool
        Whether vectors are averaged over the four quarter turns.
    uses_position : bool
        Whether VLAD records the position of each patch.
    """

    colour: bool = False
    rotation_invariant: bool = False
    uses_position: bool = True

    def __str__(self) -> str:
        colour = "uses colour" if self.colour else "uses grey levels"
        rotation = "ignores" if self.rotation_invariant else "uses"
        position = "uses" if self.uses_position else "ignores"
        return f"{colour}, {rotation} rotation and {position} position"

    def build_descriptors(self, descriptors: Sequence[Descriptor]) -> list[Descriptor]:
        """Return a method's unfitted `descriptors`, adjusted to this representation."""
        adjusted: list[Descriptor] = [ColourHistogram()] if self.colour else []
        for descriptor in map(copy, descriptors):
            if isinstance(descriptor, Vlad) and not self.uses_position:
                descriptor.position = 0
            if isinstance(descriptor, Dinov2):
                descriptor.colour = self.colour
            adjusted.append(RotationAverage(descriptor) if self.rotation_invariant else descriptor)
        return adjusted


#: The rows of `CoarseVlad.describe`, with the default first.
GEOMETRIES = [
    Representation(rotation_invariant=rotation_invariant, uses_position=uses_position)
    for uses_position in (True, False)
    for rotation_invariant in (False, True)
]


class CoarseVlad(Descriptor):
    """A small VLAD vector of one image size for each of `GEOMETRIES`, from one run of SIFT."""

    sample_size = 24

    def extract_coarse_patches(self, image: Grey) -> NDArray:
        """Return the patches of `image` at a side of 160 pixels."""
        return extract_patches(resize_to_side(image, 160, height_weight=0.5), step=8)

    def fit(self, X: Sequence[Grey], y: object = None) -> Self:
        """Learn 32 words from the images `X`."""
        patches = list(map(self.extract_coarse_patches, X))
        self.codebook_ = Codebook.fit(patches, 32, POSITION_WEIGHT, seed=0)
        turns = np.stack([np.linalg.matrix_power(ROTATION_MATRIX, turn) for turn in range(4)])
        self.rotated_axes_ = turns @ self.codebook_.axes
        return self

    def describe(self, image: Grey) -> NDArray[np.float16]:
        """Return unit vectors of shape (len(GEOMETRIES), feature_count)."""
        patches, words = (
            self.extract_coarse_patches(image) @ self.rotated_axes_,
            self.codebook_.words,
        )
        with_position = compute_vlad(patches, words)
        is_texture = np.arange(words.shape[1]) < words.shape[1] - 2  # the last two are the position
        without_position = compute_vlad(patches * is_texture, words * is_texture)
        vectors = [
            vector
            for turns in (with_position, without_position)
            for vector in (turns[0], turns.sum(axis=0))
        ]
        return normalize_l2(np.array(vectors)).astype(np.float16)


def sample_labelled(gallery: Collection) -> Collection:
    """Return up to `MAX_SAMPLE_SIZE` labelled images, whatever their names and order.

    Classes enter in turn, each with up to `MAX_IMAGES_PER_CLASS` images. Sampling every class
    of a large label set would leave too few images of each to learn from.
    """
    table = gallery.table[["digest", "label"]].reset_index(drop=True)
    table = table[table["label"] != ""].sort_values(["digest", "label"]).drop_duplicates("digest")
    class_index = pd.factorize(table["label"])[0]
    rank_in_class = table.groupby("label").cumcount().to_numpy()
    is_eligible = (rank_in_class < MAX_IMAGES_PER_CLASS) & (np.bincount(class_index) > 1)[
        class_index
    ]
    order = np.lexsort([class_index, rank_in_class // 8])
    return gallery.take(table.index[order[is_eligible[order]][:MAX_SAMPLE_SIZE]])


def compute_held_out_losses(kernel: NDArray, sample: Collection) -> NDArray:
    """Return each image's log loss under a calibrated kernel ridge that excludes its patient."""
    table, y = sample.table, np.unique(sample.labels, return_inverse=True)[1]
    groups = encode_groups(compute_hold_out_groups(table["label"], table["group"], table["digest"]))
    Z = np.linalg.cholesky(kernel + 1e-3 * np.eye(len(y))).astype(np.float32)[:, None]
    targets = np.eye(y.max() + 1, dtype=np.float32)[y, None]
    ridge = GroupHeldOutRidge.fit(Z, np.arange(len(y)), groups, _PENALTY)
    scores = ridge.solve(Z, targets)[1][:, 0].astype(float)
    proba = softmax(fit_inverse_temperature(scores, y) * scores)
    return -np.log(proba[np.arange(len(y)), y].clip(min=1e-3))


def _compute_kernel(vectors: NDArray) -> NDArray:
    unit_vectors = normalize_l2(vectors.astype(float))
    return unit_vectors @ unit_vectors.T


def _compute_candidate_losses(
    gallery: Collection, sample: Collection, has_colour: bool
) -> dict[Representation, NDArray]:
    """Return the held-out losses of each of `GEOMETRIES`, also with colour if `has_colour`."""
    vectors = extract_features(fit_descriptor(CoarseVlad(), gallery), sample)
    kernels = dict(zip(GEOMETRIES, map(_compute_kernel, vectors.swapaxes(0, 1)), strict=True))
    if has_colour:
        colour_kernel = _COLOUR_WEIGHT * _compute_kernel(
            extract_features(ColourHistogram(), sample)
        )
        kernels |= {
            geometry._replace(colour=True): (kernel + colour_kernel) / (1 + _COLOUR_WEIGHT)
            for geometry, kernel in kernels.items()
        }
    return {name: compute_held_out_losses(kernel, sample) for name, kernel in kernels.items()}


def choose_from_losses(losses: dict[Representation, NDArray]) -> Representation:
    """Choose the geometry on grey levels, and then add colour if that lowers the mean loss."""
    candidates = GEOMETRIES[:1]
    for geometry in GEOMETRIES[1:]:
        gains = losses[GEOMETRIES[0]] - losses[geometry]
        # A gain under 0.01 nats is no reason to change, however consistent it is.
        if gains.mean() > max(MIN_Z_SCORE * gains.std() / np.sqrt(len(gains)), 0.01):
            candidates.append(geometry)
    best = min(candidates, key=lambda geometry: losses[geometry].mean())
    in_colour = best._replace(colour=True)
    return (
        in_colour
        if in_colour in losses and losses[in_colour].mean() < losses[best].mean()
        else best
    )


@cache.cached
def select_representation(galleries: Sequence[Collection]) -> Representation:
    """Return the representation that cross-validation favours.

    Parameters
    ----------
    galleries : sequence of Collection
        The same images under each label column. One representation must serve them all.

    Returns
    -------
    Representation
        With too few labels, the default geometry, in colour if most of the images have colour.
    """
    has_colour = bool(galleries[0].has_colour.mean() >= MIN_COLOUR_FRACTION)
    columns = [
        _compute_candidate_losses(galleries[0], sample, has_colour)
        for sample in map(sample_labelled, galleries)
        if len(sample) >= MIN_SAMPLE_SIZE and len(set(sample.labels)) > 1
    ]
    if not columns:
        return Representation(colour=has_colour)
    return choose_from_losses(
        {name: np.concatenate([losses[name] for losses in columns]) for name in columns[0]}
    )
