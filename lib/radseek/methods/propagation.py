"""Label propagation over a graph (Wu's equations 3 to 8, 12 and 13; notebook 03).

The symbols are the paper's. `y` holds one-hot labels, with a row of zeros for an unlabelled image.
`f` holds class memberships. The subscripts L and U select the labelled and unlabelled images.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import csr_array, diags_array, eye_array, triu
lazy from scipy.sparse.linalg import splu

from radseek.errors import InputError
from radseek.methods.graph import Floats

_MAX_LGC_ALPHA = 0.999  # the iteration count grows as 1 / (1 − α)


def encode_one_hot(labels: ArrayLike) -> tuple[NDArray[np.str_], Floats]:
    """Encode labels as the paper's matrix y.

    Parameters
    ----------
    labels : array-like of shape (image_count,)
        The label "" means that an image is unlabelled.

    Returns
    -------
    classes : ndarray of str, shape (class_count,)
        The sorted labels, without "".
    y : ndarray of shape (image_count, class_count)
    """
    labels = np.asarray(labels, dtype=str)
    classes = np.unique(labels[labels != ""])
    return classes, (labels[:, None] == classes).astype(float)


def normalise_rows(f: NDArray) -> Floats:
    """Scale each row to sum to 1. A row of zeros becomes uniform.

    Parameters
    ----------
    f : ndarray of shape (row_count, column_count)
        Non-negative values. A negative rounding error is set to 0.

    Returns
    -------
    ndarray of float64, shape (row_count, column_count)
    """
    f = np.asarray(f, dtype=float)
    f = np.where(f.sum(axis=1, keepdims=True) > 0, f.clip(min=0), 1.0)
    return f / f.sum(axis=1, keepdims=True)


def compute_smoothness_cost(W: csr_array, f: Floats) -> float:
    """Return the first term of equation 3: the sum over edges of w_ij ‖f_i − f_j‖².

    The paper prints it without the square.

    Parameters
    ----------
    W : csr_array of shape (image_count, image_count)
        The symmetric affinity matrix.
    f : ndarray of shape (image_count, class_count)

    Returns
    -------
    float
    """
    edges = triu(W, format="coo")
    return float(edges.data @ ((f[edges.row] - f[edges.col]) ** 2).sum(axis=1))


def get_unlabelled_blocks(S: csr_array, y: Floats) -> tuple[csr_array, csr_array, Floats]:
    """Return the blocks of equation 6 on which the unlabelled images' memberships depend.

    Parameters
    ----------
    S : csr_array of shape (image_count, image_count)
        The transition matrix.
    y : ndarray of shape (image_count, class_count)

    Returns
    -------
    S_UL : csr_array of shape (unlabelled_count, labelled_count)
    S_UU : csr_array of shape (unlabelled_count, unlabelled_count)
    y_L : ndarray of shape (labelled_count, class_count)
    """
    is_labelled = y.any(axis=1)
    S_U = S[~is_labelled]
    return S_U[:, is_labelled], S_U[:, ~is_labelled], y[is_labelled]


def solve_memberships(S: csr_array, y: Floats) -> Floats:
    """Return equation 8, the closed form f_U = (I − S_UU)⁻¹ S_UL y_L.

    Parameters
    ----------
    S : csr_array of shape (image_count, image_count)
        The transition matrix.
    y : ndarray of shape (image_count, class_count)

    Returns
    -------
    ndarray of shape (unlabelled_count, class_count)
        Each row sums to 1. It is uniform for an image with no path to a labelled one.
    """
    S_UL, S_UU, y_L = get_unlabelled_blocks(S, y)
    # I − S_UU is singular if a connected component has no label, so it is slightly regularised.
    system = (1 + 1e-12) * eye_array(S_UU.shape[0]) - S_UU
    # Diagonal pivots keep very small memberships accurate. Other pivots would cause cancellation.
    factorisation = splu(system.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0)
    return normalise_rows(factorisation.solve(S_UL @ y_L))


def propagate(S: csr_array, y: Floats, steps: int = 10_000, tolerance: float = 1e-10) -> Floats:
    """Iterate equation 12, f_U ← S_UL y_L + S_UU f_U, from f_U = 0. It converges to equation 8.

    Parameters
    ----------
    S : csr_array of shape (image_count, image_count)
        The transition matrix.
    y : ndarray of shape (image_count, class_count)
    steps : int, default=10_000
        The maximum number of iterations.
    tolerance : float, default=1e-10
        The iteration stops when no membership changes by this much.

    Returns
    -------
    ndarray of shape (unlabelled_count, class_count)
        Each row sums to 1. It is uniform for an image that no label has reached.
    """
    S_UL, S_UU, y_L = get_unlabelled_blocks(S, y)
    labelled_term = S_UL @ y_L
    f_U = np.zeros_like(labelled_term)
    for _ in range(steps):
        previous_f_U, f_U = f_U, labelled_term + S_UU @ f_U
        if np.abs(f_U - previous_f_U).max(initial=0) < tolerance:
            break
    return normalise_rows(f_U)


def compute_class_factors(f_U: Floats, y: Floats, normalisation: str) -> Floats:
    """Return the factor by which equation 13 multiplies each class's memberships.

    Parameters
    ----------
    f_U : ndarray of shape (unlabelled_count, class_count)
        Memberships whose rows sum to 1.
    y : ndarray of shape (image_count, class_count)
    normalisation : {"mass", "printed", "none"}
        "printed" is the equation as printed: the class's proportion q of the labelled images.
        "mass" is class mass normalisation: q divided by the class's total membership in `f_U`.
        "none" gives factors of 1.

    Returns
    -------
    ndarray of shape (class_count,)
    """
    q = y.sum(axis=0) / y.sum()
    factors = {
        "mass": q / np.maximum(f_U.sum(axis=0), 1e-12),
        "printed": q,
        "none": np.ones_like(q),
    }
    if normalisation not in factors:
        raise InputError(
            f"normalisation must be one of {', '.join(factors)}, got {normalisation!r}."
        )
    return factors[normalisation]


def normalise_classes(f_U: Floats, y: Floats, normalisation: str) -> Floats:
    """Apply equation 13, which is step 6 of Table 1.

    Parameters
    ----------
    f_U, y, normalisation
        As in `compute_class_factors`.

    Returns
    -------
    ndarray of shape (unlabelled_count, class_count)
        Each row is scaled back to a sum of 1, which changes no ranking.
    """
    return normalise_rows(f_U * compute_class_factors(f_U, y, normalisation))


def solve_local_global_consistency(W: csr_array, y: Floats, alpha: float) -> Floats:
    """Return Zhou et al.'s f = (I − α D^-½ W D^-½)⁻¹ y, the baseline LGC of Figure 6.

    Parameters
    ----------
    W : csr_array of shape (image_count, image_count)
        The symmetric affinity matrix.
    y : ndarray of shape (image_count, class_count)
    alpha : float
        Above 0 and at most 0.999. With a larger value, labels propagate farther.

    Returns
    -------
    ndarray of shape (unlabelled_count, class_count)
        Each row sums to 1.
    """
    if not 0 < alpha <= _MAX_LGC_ALPHA:
        raise InputError(
            f"LGC's alpha must be above 0 and at most {_MAX_LGC_ALPHA}, got {alpha!r}."
        )
    degrees = W.sum(axis=1)
    scale = diags_array(np.where(degrees > 0, degrees, 1.0) ** -0.5)
    S, f = alpha * scale @ W @ scale, y
    # Each iteration multiplies the error by α. A sparse factorisation would have too much fill-in.
    iteration_count = 1 + int(np.log(1e-10) / np.log(alpha))
    for _ in range(iteration_count):
        f = y + S @ f
    return normalise_rows(f[~y.any(axis=1)])
