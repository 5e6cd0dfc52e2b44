"""Parallel-beam projection of capsules, and the response of the film.

Only arithmetic and square roots reach a pixel, which IEEE 754 makes the same on every processor.
Sines and exponentials are rounded first.
"""

import math
from random import Random

import numpy as np
from numba import njit
from numpy.typing import NDArray

Floats = NDArray[np.float64]

# A capsule is an ellipsoid swept from START to END. Its row holds those points, its three AXES,
# its outer and core radius at each end, the attenuation of WALL and CORE, and its BODY id.
START, END, AXES = slice(0, 3), slice(3, 6), slice(6, 15)
OUTER, WALL, CORE, BODY = 15, 19, 20, 21

_INFINITE_DEPTH = 1e9
# A depth d transmits exp(-d) (Beer-Lambert), and the film darkens with that until it saturates.
_CHARACTERISTIC_CURVE = 1 / (1 + np.exp(-np.arange(-512, 513) / 64).round(6))


def compute_cos_sin(degrees: float) -> tuple[float, float]:
    """Return the cosine and sine, rounded so that they are the same on every platform."""
    return round(math.cos(math.radians(degrees)), 6), round(math.sin(math.radians(degrees)), 6)


def rotate_capsules(capsules: Floats, axis: str, degrees: float) -> None:
    """Rotate in place about the x, y or z axis."""
    cos, sin = compute_cos_sin(degrees)
    u, v = (capsules[:, ("xyz".index(axis) + k) % 3 : AXES.stop : 3] for k in (1, 2))
    u[:], v[:] = cos * u - sin * v, sin * u + cos * v


def translate_capsules(capsules: Floats, offset: Floats) -> None:
    """Translate in place by the vector `offset`."""
    capsules[:, START] += offset
    capsules[:, END] += offset


@njit(cache=True, nogil=True)
def _compute_dot_product(p: Floats, q: Floats) -> float:
    return p[0] * q[0] + p[1] * q[1] + p[2] * q[2]


@njit(cache=True, nogil=True, error_model="numpy")
def _trace_capsule(
    capsule: Floats, layer: int, pixel_size: float, hits: Floats, box: NDArray[np.int64]
) -> None:
    """Accumulate a capsule's entry, exit and chord in `hits`, and its bounding box in `box`."""
    r0, r1 = capsule[OUTER + layer], capsule[OUTER + 2 + layer]
    if min(r0, r1) <= 0:
        return
    # The Cholesky factor of the ellipsoid's matrix maps it to a sphere and keeps rays along z.
    x, y, z = capsule[6:15:3], capsule[7:15:3], capsule[8:15:3]
    xx, xy, xz, yy, yz, zz = (
        _compute_dot_product(x, x),
        _compute_dot_product(x, y),
        _compute_dot_product(x, z),
        _compute_dot_product(y, y),
        _compute_dot_product(y, z),
        _compute_dot_product(z, z),
    )
    a = math.sqrt(xx)
    b, c = xy / a, xz / a
    d = math.sqrt(yy - b * b)
    e = (yz - b * c) / d
    f = math.sqrt(zz - c * c - e * e)
    x0, y0, z0, x1, y1, z1 = capsule[:6]
    du = (x1 - x0) / a
    dv = (y1 - y0 - b * du) / d
    dw, dr = (z1 - z0 - c * du - e * dv) / f, r1 - r0
    # A cone along the ray is tilted just enough to expose its side, which avoids a special case.
    if du * du + dv * dv < dr * dr + 1e-6:
        du = math.copysign(math.sqrt(dr * dr + 1e-6 - dv * dv), du)
    curvature = du * du + dv * dv - dr * dr
    inverse_curvature, slant, inverse_a, skew = (
        1 / curvature,
        dw * dw / (curvature * (curvature + dw * dw)),
        1 / a,
        b / d,
    )
    sign = math.copysign(1.0, dw)

    rows, columns = hits.shape[1:]
    half_height = math.sqrt(yy)
    left = max(0, math.ceil(min(x0 - a * r0, x1 - a * r1) / pixel_size + (columns - 1) / 2))
    right = min(columns, math.floor(max(x0 + a * r0, x1 + a * r1) / pixel_size + (columns + 1) / 2))
    top = max(
        0,
        math.ceil((rows - 1) / 2 - max(y0 + half_height * r0, y1 + half_height * r1) / pixel_size),
    )
    bottom = min(
        rows,
        math.floor((rows + 1) / 2 - min(y0 - half_height * r0, y1 - half_height * r1) / pixel_size),
    )
    if left >= right or top >= bottom:
        return
    box[0], box[1] = min(box[0], top), max(box[1], bottom)
    box[2], box[3] = min(box[2], left), max(box[3], right)
    first_column_offset = (left - (columns - 1) / 2) * pixel_size - x0
    for row in range(top, bottom):
        row_offset = (((rows - 1) / 2 - row) * pixel_size - y0) / d
        entry_depth, exit_depth = hits[0, row, left:right], hits[1, row, left:right]
        chord_sum = hits[2, row, left:right]
        for i in range(right - left):
            u = (first_column_offset + i * pixel_size) * inverse_a
            v = row_offset - skew * u
            # The sphere at t in [0, 1] has the squared half chord peak - curvature (t - middle)².
            linear, constant = u * du + v * dv + r0 * dr, r0 * r0 - u * u - v * v
            middle = linear * inverse_curvature
            shift = sign * math.sqrt(max(constant + linear * middle, 0.0) * slant)
            s, t = min(max(middle - shift, 0.0), 1.0), min(max(middle + shift, 0.0), 1.0)
            near = constant + s * (2 * linear - curvature * s)
            far = constant + t * (2 * linear - curvature * t)
            depth = z0 + c * u + e * v
            capsule_entry = depth + f * (s * dw - math.sqrt(max(near, 0.0)))
            capsule_exit = depth + f * (t * dw + math.sqrt(max(far, 0.0)))
            hit = max(near, far) > 0
            entry_depth[i] = min(entry_depth[i], capsule_entry if hit else _INFINITE_DEPTH)
            exit_depth[i] = max(exit_depth[i], capsule_exit if hit else -_INFINITE_DEPTH)
            chord_sum[i] += capsule_exit - capsule_entry if hit else 0.0


@njit(cache=True, nogil=True)
def project_capsules(capsules: Floats, core_texture: Floats, pixel_size: float) -> Floats:
    """Integrate attenuation along z, on a grid of `core_texture`'s shape centred on the origin.

    `core_texture` scales the attenuation of cores, to simulate trabeculae. Where the capsules of
    one body overlap, a ray's chord is limited to the distance from first entry to last exit.
    """
    rows, columns = core_texture.shape
    attenuation, hits = np.zeros((rows, columns)), np.zeros((3, rows, columns))
    hits[0], hits[1] = _INFINITE_DEPTH, -_INFINITE_DEPTH
    order = np.argsort(capsules[:, BODY], kind="mergesort")
    box, start = np.zeros(4, np.int64), 0
    for stop in range(1, len(order) + 1):
        body = capsules[order[start]]
        if stop < len(order) and capsules[order[stop], BODY] == body[BODY]:
            continue
        for layer in range(2):
            box[0], box[1], box[2], box[3] = rows, 0, columns, 0
            for index in order[start:stop]:
                _trace_capsule(capsules[index], layer, pixel_size, hits, box)
            constant_attenuation, textured_attenuation = (
                (-body[WALL], body[CORE]) if layer else (body[WALL], 0.0)
            )
            span = slice(box[2], box[3])
            for row in range(box[0], box[1]):
                entry_depth, exit_depth, chord_sum = (
                    hits[0, row, span],
                    hits[1, row, span],
                    hits[2, row, span],
                )
                line, texture = attenuation[row, span], core_texture[row, span]
                for i in range(len(line)):
                    chord = max(min(chord_sum[i], exit_depth[i] - entry_depth[i]), 0.0)
                    line[i] += chord * (constant_attenuation + textured_attenuation * texture[i])
                    entry_depth[i], exit_depth[i], chord_sum[i] = (
                        _INFINITE_DEPTH,
                        -_INFINITE_DEPTH,
                        0.0,
                    )
        start = stop
    return attenuation


def generate_smooth_noise(random: Random, shape: tuple[int, ...], cell_size: float) -> Floats:
    """Return value noise in [-1, 1], interpolated linearly from a grid of `cell_size` pixels."""
    coarse_shape = [int(side / cell_size) + 2 for side in shape[::-1]]
    noise = 2 * np.random.default_rng(random.getrandbits(64)).random(coarse_shape) - 1
    for side in shape[::-1]:  # interpolate one axis, then the other
        fraction, integer_part = np.modf(np.arange(side)[:, None] / cell_size)
        lower_indices = integer_part[:, 0].astype(np.intp)
        noise = (noise[lower_indices] + fraction * np.diff(noise, axis=0)[lower_indices]).T
    return noise.T


def apply_binomial_blur(image: Floats) -> Floats:
    """Convolve with a 3 x 3 binomial kernel. The result lacks the outermost pixels."""
    rows = image[:-2] + 2 * image[1:-1] + image[2:]
    return (rows[:, :-2] + 2 * rows[:, 1:-1] + rows[:, 2:]) / 16


def apply_characteristic_curve(attenuation: Floats, random: Random) -> Floats:
    """Map attenuation to brightness in [0, 1], by a sigmoid of random speed and contrast."""
    sample = np.sort(attenuation[::6, ::6], axis=None)
    low_attenuation, high_attenuation = sample[len(sample) // 12], sample[-len(sample) // 50]
    span = max(high_attenuation - low_attenuation, 0.5)
    middle, contrast = random.uniform(0.35, 0.68), 64 * random.uniform(2.8, 5)
    curve_indices = ((attenuation - low_attenuation) / span - middle) * contrast + 512
    black_level = _CHARACTERISTIC_CURVE[int(512 - (middle + random.uniform(0.0, 0.15)) * contrast)]
    return ((_CHARACTERISTIC_CURVE - black_level) / (1 - black_level)).clip(0, 1)[
        curve_indices.clip(0, 1024).astype(np.intp)
    ]
