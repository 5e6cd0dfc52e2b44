"""Ridge regression with exact leave-one-group-out scores and exact updates (notebook 09).

With A = (ZᵀZ + λI)⁻¹ the weights are A ZᵀY. Leaving out a group of rows Z_g needs no refit: its
residuals are multiplied by (I − H_g)⁻¹, where H_g = Z_g A Z_gᵀ is the group's leverage. Neither A
nor H depends on the labels, and adding rows is a low-rank update of both.

Throughout, `Z` has shape (image_count, augmentation_count, coordinate_count), and `Y` has shape
(image_count, augmentation_count, output_count).
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
lazy from scipy.linalg import lapack

from radseek.support.chunked_array import ChunkedArray, compute_row_products, iter_row_batches
from radseek.support.vectors import iter_slices

MAX_GROUP_SIZE = 200  # images; a larger group is held out in parts of this size
_BATCH_SIZE = 2048  # images


class Leverages(NamedTuple):
    """The leverage matrices of all the groups of one size."""

    members: NDArray[np.intp]  # (group_count, group_size): image indices
    H: NDArray[np.float32]  # (group_count, n, n), where n = group_size * augmentation_count


def invert_positive_definite(matrix: NDArray[np.float64]) -> NDArray[np.float64]:
    """Invert a symmetric positive definite matrix by its Cholesky factor, overwriting it."""
    upper = lapack.dpotri(lapack.dpotrf(matrix.T, overwrite_a=True)[0], overwrite_c=True)[0]
    return np.ascontiguousarray(upper + np.triu(upper, 1).T)


def _iter_groups_by_size(indices: NDArray, groups: NDArray) -> Iterator[NDArray]:
    """Yield `indices` as arrays of shape (group_count, group_size), one for each group size."""
    indices = indices[np.argsort(groups[indices], kind="stable")]
    rank_in_group = np.arange(len(indices)) - np.searchsorted(groups[indices], groups[indices])
    starts = np.flatnonzero(rank_in_group % MAX_GROUP_SIZE == 0)
    sizes = np.diff(starts, append=len(indices))
    for size in np.unique(sizes):
        yield indices[starts[sizes == size, None] + np.arange(size)]


def _stack_groups(values: NDArray | ChunkedArray, members: NDArray) -> NDArray:
    """Gather `values` into shape (group_count, group_size * augmentation_count, column_count)."""
    shape = len(members), members.shape[1] * values.shape[1], values.shape[2]
    return values[members].reshape(shape)


def _compute_leverages(Z: NDArray | ChunkedArray, A: NDArray, members: NDArray) -> Leverages:
    """Compute Z_g A Z_gᵀ for each group in `members`."""
    blocks = []
    for batch in iter_slices(len(members), 1 + _BATCH_SIZE // members.shape[1]):
        z = _stack_groups(Z, members[batch])
        blocks.append(np.tensordot(z, A, axes=1) @ z.mT)
    return Leverages(members, np.concatenate(blocks, dtype=np.float32))


@dataclass(frozen=True)
class GroupHeldOutRidge:
    """The part of a ridge regression that does not depend on the targets."""

    inverse: NDArray[np.float64]  # A
    penalty: float  # λ
    labelled_indices: NDArray[np.intp]  # the images of `Z` that form the training set
    leverages: list[Leverages]

    @classmethod
    def fit(
        cls, Z: NDArray | ChunkedArray, labelled_indices: NDArray, groups: NDArray, penalty: float
    ) -> Self:
        """Fit on the images at `labelled_indices`. `groups` has an integer for every image."""
        gram = penalty * np.eye(Z.shape[2])
        for batch in iter_slices(len(labelled_indices), _BATCH_SIZE):
            z = Z[labelled_indices[batch]].reshape(-1, Z.shape[2])
            gram += z.T @ z
        inverse = invert_positive_definite(gram)
        inverse_float32 = inverse.astype(np.float32)  # halves the time of the leverages
        leverages = [
            _compute_leverages(Z, inverse_float32, members)
            for members in _iter_groups_by_size(labelled_indices, groups)
        ]
        return cls(inverse, penalty, labelled_indices, leverages)

    def extend(
        self,
        Z: NDArray | ChunkedArray,
        labelled_indices: NDArray,
        groups: NDArray,
        index_map: NDArray,
    ) -> Self:
        """Return what `fit` would, by the Woodbury identity, for a training set that has grown.

        `index_map` gives the row in `Z` of each image of the array that this ridge was fitted on.
        """
        old_indices = index_map[self.labelled_indices]
        inverse, projections = self.inverse, np.zeros((*Z.shape[:2], 0), np.float32)
        if len(added_indices := np.setdiff1d(labelled_indices, old_indices)):
            z = Z[added_indices].reshape(-1, Z.shape[2]).astype(float)
            zA = z @ inverse
            V = np.linalg.solve(np.linalg.cholesky(np.eye(len(z)) + zA @ z.T), zA)
            inverse = V.T @ -V  # the new A is A − VᵀV
            inverse += self.inverse
            projections = compute_row_products(Z, old_indices, V.T)

        # A group with unchanged members gets a low-rank update; the others are recomputed.
        group_sizes = np.bincount(groups[labelled_indices])
        needs_recompute = np.isin(np.arange(len(Z)), labelled_indices)
        parts_by_size = defaultdict(list)
        for members, H in self.leverages:
            new_groups, size = groups[index_map[members]], members.shape[1]
            is_unchanged = (new_groups == new_groups[:, :1]).all(axis=1)
            is_unchanged &= group_sizes[new_groups[:, 0]] == size
            new_members = index_map[members[is_unchanged]]
            U = _stack_groups(projections, new_members)
            parts_by_size[size].append(Leverages(new_members, H[is_unchanged] - U @ U.mT))
            needs_recompute[new_members] = False
        for members in _iter_groups_by_size(np.flatnonzero(needs_recompute), groups):
            parts_by_size[members.shape[1]].append(_compute_leverages(Z, inverse, members))
        merged = [
            Leverages(*map(np.concatenate, zip(*parts, strict=True)))
            for parts in parts_by_size.values()
        ]
        leverages = [part for part in merged if len(part.members)]
        return type(self)(inverse, self.penalty, labelled_indices, leverages)

    def compute_explained_kernel(self, z: NDArray) -> NDArray:
        """Return the prior covariance z zᵀ of the rows `z` minus their posterior covariance."""
        return z @ z.T - self.penalty * (z @ self.inverse @ z.T)

    def solve(
        self, Z: NDArray | ChunkedArray, Y: NDArray, target_sums: NDArray | None = None
    ) -> tuple[NDArray, NDArray[np.float32]]:
        """Return the weights for the targets `Y`, and scores of the same shape as `Y`.

        A training image's scores are those of a model fitted without its group. `target_sums` is
        ZᵀY over the training set, if the caller already has it.
        """
        if target_sums is None:
            target_sums = compute_target_sums(Z, Y, self.labelled_indices)
        weights = self.inverse @ target_sums
        scores = compute_row_products(Z, np.arange(len(Z)), weights)
        for members, H in self.leverages:
            residuals = _stack_groups(Y, members) - _stack_groups(scores, members)
            held_out = np.linalg.inv(np.eye(H.shape[1], dtype=H.dtype) - H) @ residuals
            scores[members] = Y[members] - held_out.reshape(*members.shape, *Y.shape[1:])
        return weights, scores


def compute_target_sums(
    Z: NDArray | ChunkedArray, Y: NDArray, indices: NDArray
) -> NDArray[np.float64]:
    """Return ZᵀY over the images at `indices`, of shape (coordinate_count, output_count)."""
    sums = np.zeros((Z.shape[2], Y.shape[2]))
    for rows, z in iter_row_batches(Z, indices):
        sums += z.reshape(-1, Z.shape[2]).T @ Y[rows].reshape(-1, Y.shape[2])
    return sums


def encode_groups(groups: NDArray) -> NDArray[np.intp]:
    """Encode group names as consecutive integers."""
    return pd.factorize(groups)[0]
