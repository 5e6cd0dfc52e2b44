"""Compiled loops for SIFT and for nearest-word search. `sift` and `vocabulary` define the results.

Arrays are sliced before each inner loop, so that Numba can vectorise it.
"""

import numpy as np
from numba import njit
from numpy.typing import NDArray

Float32Array = NDArray[np.float32]
f32, i32 = np.float32, np.int32
_SENTINEL_KEY = i32(2**31 - 1)


@njit(cache=True, nogil=True, inline="always", error_model="numpy")
def _compute_gradient_direction(dx: np.float32, dy: np.float32) -> np.float32:
    """The scalar form of `sift.compute_gradient_direction`."""
    ratio = min(abs(dx), abs(dy)) / max(abs(dx), abs(dy), f32(1e-9))
    angle = ratio + ratio * (f32(1) - ratio) * (f32(0.3116) + f32(0.0844) * ratio)
    angle = f32(2) - angle if abs(dy) > abs(dx) else angle
    angle = f32(4) - angle if dx < 0 else angle
    return f32(8) - angle if dy < 0 else angle


@njit(cache=True, nogil=True, error_model="numpy")
def pool_gradients(blurred: Float32Array) -> Float32Array:
    """The compiled form of `sift.pool_gradients`, for cells of 4 pixels and 8 directions."""
    height, width = blurred.shape[0] - 2, blurred.shape[1] - 2
    column_count = width // 4
    cells = np.zeros((height // 4 + 3, 8, column_count), np.float32)
    # Pixel x is stored at index x + 2, so that cell c pools the indices 4c to 4c + 7.
    magnitude, angle = np.zeros(width + 8, np.float32), np.zeros(width + 8, np.float32)
    lower_bins = np.empty((4, column_count + 1), np.int32)
    lower_votes, upper_votes = np.empty((2, 4, column_count + 1), np.float32)
    row_sums = np.empty(column_count, np.float32)
    for y in range(height):
        for x in range(width):
            dx = blurred[y + 1, x + 2] - blurred[y + 1, x]
            dy = blurred[y, x + 1] - blurred[y + 2, x + 1]
            magnitude[x + 2] = np.sqrt(dx * dx + dy * dy)
            angle[x + 2] = _compute_gradient_direction(dx, dy)
        for phase in range(4):
            for c in range(column_count + 1):
                lower_bin = np.int32(angle[4 * c + phase])
                vote = magnitude[4 * c + phase] * (angle[4 * c + phase] - f32(lower_bin))
                lower_bins[phase, c], upper_votes[phase, c] = lower_bin & 7, vote
                lower_votes[phase, c] = magnitude[4 * c + phase] - vote
        row, next_row_weight = (y + 2) // 4, f32((y + 2) % 4 + 0.5) / f32(4)
        for direction in range(8):
            current_bin, previous_bin = np.int32(direction), np.int32((direction + 7) & 7)
            for c in range(column_count):
                total = f32(0)
                for offset in range(8):
                    phase, i = offset & 3, c + (offset >> 2)
                    vote = upper_votes[phase, i] * f32(lower_bins[phase, i] == previous_bin)
                    vote += lower_votes[phase, i] * f32(lower_bins[phase, i] == current_bin)
                    total += f32(min(2 * offset + 1, 15 - 2 * offset) / 8) * vote
                row_sums[c] = total
            for c in range(column_count):
                cells[row, direction, c] += (f32(1) - next_row_weight) * row_sums[c]
            for c in range(column_count):
                cells[row + 1, direction, c] += next_row_weight * row_sums[c]
    return cells[1 : height // 4 + 1].transpose(0, 2, 1).copy()


@njit(cache=True, nogil=True, inline="always", error_model="numpy")
def _compute_norms(patches: Float32Array, partial_sums: Float32Array, norms: Float32Array) -> None:
    """Write each patch's Euclidean norm to `norms`, with `partial_sums` as scratch memory."""
    for n in range(len(patches)):
        for i in range(32):
            a, b, c, d = patches[n, i], patches[n, i + 32], patches[n, i + 64], patches[n, i + 96]
            partial_sums[n, i] = a * a + b * b + c * c + d * d
    norms[:] = 0
    for i in range(32):
        for n in range(len(patches)):
            norms[n] += partial_sums[n, i]
    for n in range(len(patches)):
        norms[n] = np.sqrt(norms[n])


@njit(cache=True, nogil=True, error_model="numpy")
def describe_patches(
    cells: Float32Array, window: Float32Array, stride: int, min_norm: float
) -> NDArray[np.uint8]:
    """The compiled form of `sift.describe_patches`. It processes one row of patches at a time."""
    row_count, column_count = (cells.shape[0] - 4) // stride + 1, (cells.shape[1] - 4) // stride + 1
    descriptors, values = np.zeros((row_count, column_count, 128), np.uint8), cells.ravel()
    patches = np.empty((column_count, 128), np.float32)
    partial_sums = np.empty((column_count, 32), np.float32)
    norms, clipped_norms = np.empty(column_count, np.float32), np.empty(column_count, np.float32)
    for row in range(row_count):
        for n in range(column_count):
            for cell_row in range(4):
                start = np.uint64(((row * stride + cell_row) * cells.shape[1] + n * stride) * 8)
                for i in range(32):
                    index = 32 * cell_row + i
                    patches[n, index] = values[start + np.uint64(i)] * window[index]
        _compute_norms(patches, partial_sums, norms)
        for n in range(column_count):
            max_value = f32(0.2) * norms[n]
            for i in range(patches.shape[1]):
                patches[n, i] = np.fmin(patches[n, i], max_value)
        _compute_norms(patches, partial_sums, clipped_norms)
        for n in range(column_count):
            if norms[n] > min_norm:
                scale = f32(512) / clipped_norms[n]
                for i in range(patches.shape[1]):
                    descriptors[row, n, i] = min(np.int32(patches[n, i] * scale + f32(0.5)), 255)
    return descriptors


@njit(cache=True, nogil=True, fastmath={"reassoc", "contract"})
def find_closest_words(
    patches: Float32Array, vocabulary: Float32Array, lower_bounds: Float32Array
) -> NDArray[np.intp]:
    """Return the index of each patch's nearest word, by branch and bound.

    `lower_bounds[patch, word]` must not exceed their squared distance. Words are visited in the
    order of their bounds, until a bound exceeds the best distance so far.
    """
    # Positive floats sort like their bit patterns. So a bound's low bits can be replaced by the
    # word's index, which only lowers the bound, and one integer minimum then finds both.
    bound_bits = lower_bounds.view(np.int32)
    index_mask = i32(2 ** np.ceil(np.log2(len(vocabulary))) - 1)
    keys = np.full((len(vocabulary) + 63) // 64 * 64, _SENTINEL_KEY)  # padded for SIMD
    nearest_words = np.zeros(len(patches), np.intp)
    for patch in range(len(patches)):
        key, best_distance, best_word = _SENTINEL_KEY, f32(np.inf), 0
        for word in range(len(vocabulary)):
            keys[word] = bound_bits[patch, word] & ~index_mask | word
            key = min(key, keys[word])
        while key & ~index_mask <= f32(best_distance).view(np.int32) and key != _SENTINEL_KEY:
            word, distance = int(key & index_mask), f32(0)
            for i in range(patches.shape[1]):
                distance += (patches[patch, i] - vocabulary[word, i]) ** 2
            wins_tie = (distance == best_distance) & (word < best_word)
            best_word = word if (distance < best_distance) | wins_tie else best_word
            best_distance = min(best_distance, distance)
            visited_key, key = key, _SENTINEL_KEY
            for k in range(len(keys)):
                key = min(key, keys[k] if keys[k] > visited_key else _SENTINEL_KEY)
        nearest_words[patch] = best_word
    return nearest_words


@njit(cache=True, nogil=True)
def sum_by_word(
    patches: Float32Array, assignments: NDArray[np.intp], word_count: int
) -> Float32Array:
    """Return the sum of the patches assigned to each word, of shape (word_count, dimension)."""
    sums = np.zeros((word_count, patches.shape[1]), np.float32)
    for patch, word in enumerate(assignments):
        for i in range(patches.shape[1]):
            sums[word, i] += patches[patch, i]
    return sums
