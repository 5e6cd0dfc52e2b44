"""The phantom's body: the fixed shapes of `anatomy.txt`, and procedurally generated ones."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import pairwise
from pathlib import Path
from random import Random

import numpy as np

from radseek.phantoms.projection import AXES, BODY, END, OUTER, START, Floats, compute_cos_sin

Knot = Sequence[float]  # x, y, z and radius, in centimetres
Point = Sequence[float]

# Attenuation per centimetre of the wall and of the core, and the wall's fraction of the radius.
# The values were chosen for appearance, and add to the attenuation of the surrounding soft tissue.
TISSUES = {
    "soft": (0.15, 0, 0),
    "lung": (-0.135, 0, 0),
    "organ": (0.135, 0, 0),
    "gland": (0.12, 0, 0),
    "vessel": (0.36, 0, 0),
    "air": (-0.15, 0, 0),
    "bone": (1.1, 0.22, 0.36),
    "spongy": (0.85, 0.29, 0.1),
    "rib": (0.7, 0.25, 0.3),
    "vault": (0.47, 0.005, 0.06),
    "cortex": (0.6, 0, 0),
    "metal": (9, 0, 0),
}
# All the shapes of one of these tissues merge into one body, whose id is negative.
SOFT_TISSUE_BODY = -1
_MERGED_BODY_IDS = {"soft": SOFT_TISSUE_BODY, "lung": -2, "organ": -3}
_PHALANX_WIDTHS = (1.05, 0.74, 0.58, 0.62, 0.85)  # the width of a finger bone from base to head
# How far forward each vertebra lies, from the fifth lumbar up to the atlas.
_SPINE_DEPTHS = np.interp(range(24), (0, 2, 6, 10, 14, 18, 22), (-1, 0, -3, -5, -4, -1, 0)).round(3)


def build_capsules(tissue: str, shape: Sequence[float], *knots: Knot) -> Floats:
    """Return the capsules between consecutive `knots`, one per row, laid out as in projection.py.

    `shape` holds the ellipsoid's semi-axes, as multiples of a knot's radius.
    """
    wall, core, wall_fraction = TISSUES[tissue]
    min_radius = min(knot[3] for knot in knots)
    # A long bone's cortex is thickest where the bone is thinnest. A solid has no core.
    ends = [
        (x, y, z, r, r - wall_fraction * min_radius * min_radius / r if wall_fraction else 0)
        for x, y, z, r in knots
    ]
    axes = (shape[0], 0, 0, 0, shape[1], 0, 0, 0, shape[2])
    pairs = pairwise(ends if len(ends) > 1 else ends * 2)
    body = _MERGED_BODY_IDS.get(tissue, 0)
    return np.array([(*a[:3], *b[:3], *axes, *a[3:], *b[3:], wall, core, body) for a, b in pairs])


def mirror_capsules(capsules: Floats) -> Floats:
    """Return a copy of `capsules`, reflected in the plane x = 0."""
    mirror_image = capsules.copy()
    mirror_image[:, : AXES.stop : 3] *= -1
    return mirror_image


def _pair_with_mirror_image(left: Floats) -> list[Floats]:
    return [left, mirror_capsules(left)]


def _cut_corners(knots: Floats) -> Floats:
    """Smooth a polyline by one step of Chaikin's corner cutting."""
    near, far = 0.75 * knots[:-1] + 0.25 * knots[1:], 0.25 * knots[:-1] + 0.75 * knots[1:]
    return np.vstack([knots[:1], np.hstack([near, far]).reshape(-1, 4)[1:-1], knots[-1:]])


def _build_vertebrae() -> Iterator[Floats]:
    y = 10.6
    for level, z in enumerate(_SPINE_DEPTHS):
        r, step = 2.3 - 0.054 * level, max(3.7 - 0.135 * level, 2.67 - 0.04 * level)
        rise, shape = 0.31 * step, (1 + 0.015 * level, 0.14, 0.82)
        yield build_capsules(
            "spongy", shape, (0, y - rise, z, r), (0, y, z, 0.88 * r), (0, y + rise, z, r)
        )
        yield build_capsules(
            "spongy", (0.5, 1, 1), (0, y, z - r - 1.3, 0.5), (0, y - 1, z - 2 * r - 2, 0.6)
        )
        arch, facet = (0.4 * r + 0.5, y + 0.3, z - r, 0.27 * r), (1.2, y - step / 2, z - r - 1, 0.4)
        tip = (1.5 * r + 0.6, y + 0.4, z - r - 0.6, 0.16 * r)
        yield from _pair_with_mirror_image(build_capsules("rib", (0.9, 1.2, 1.4), tip, arch, facet))
        y += step


def _build_ribs() -> Iterator[Floats]:
    for rib, width in enumerate((6, 8.8, 10.8, 12.2, 13.2, 13.8, 14.2, 14.4, 14.4, 14.2, 13.6)):
        y, depth = 53.5 - 2.35 * rib, 0.62 * width
        knots = []
        for step in range(min(13, 22 - rib)):
            cos, sin = compute_cos_sin(12 * step + 10)
            drop = step * (0.03 * step + 0.2)
            knots.append((width * sin, y - drop, -depth * cos - 0.3, 0.56 - 0.012 * step))
        yield from _pair_with_mirror_image(build_capsules("rib", (0.8, 1.1, 0.55), *knots))


def _build_teeth() -> Iterator[Floats]:
    for angle in range(-91, 92, 14):
        cos, sin = compute_cos_sin(angle)
        x, z = 2.8 * sin, 5.2 + 4 * cos
        for root, crown in ((-0.3, -1.7), (-4.2, -2.8)):
            yield build_capsules("cortex", (1, 1, 1), (x, root, z, 0.15), (x, crown, z, 0.38))


def _build_digit(
    base: Knot, direction: Point, flexion: Point, lengths: Sequence[float]
) -> Iterator[Floats]:
    """Yield a digit's bones and soft tissue. `flexion` is added to `direction` at each joint."""
    x, y, z, r = base
    dx, dy, dz = direction
    shape = (1, 0.6, 0.9) if abs(dy) > abs(dz) else (1, 0.9, 0.6)
    soft_tissue_knots = []
    for length in lengths:
        gap = (0.6 * r + 0.03) / length
        along = zip((gap, 0.2 + gap / 2, 0.55, 0.75, 1 - 0.85 * gap), _PHALANX_WIDTHS, strict=True)
        profile = [(t * length, r * width) for t, width in along]
        knots = [(x + t * dx, y + t * dy, z + t * dz, radius) for t, radius in profile]
        yield build_capsules("bone", shape, *knots)
        soft_tissue_knots.append((x, y, z, r + 0.48))
        x, y, z, r = x + length * dx, y + length * dy, z + length * dz, 0.83 * r
        dx, dy, dz = dx + flexion[0], dy + flexion[1], dz + flexion[2]
    yield build_capsules(
        "soft", (1, 1, 1), *soft_tissue_knots, (x - 0.3 * dx, y - 0.3 * dy, z - 0.3 * dz, r + 0.38)
    )


def _build_fingers(random: Random) -> Iterator[Floats]:
    abduction, flexion = random.uniform(-0.02, 0.045), random.uniform(0, 0.16)
    for position, size in ((1, 0.97), (0, 1), (-1, 0.93), (-2, 0.79)):
        base = (1.1 * position + 0.15, -3.7, 0, 0.72 * size)
        lengths = [size * length for length in (6.6, 4.4, 2.7, 1.9)]
        yield from _build_digit(
            base, (0.14 * position + 0.03, -1, 0), (abduction * position, 0, flexion), lengths
        )
    direction = (random.uniform(0.45, 0.75), -0.75, 0.25)
    yield from _build_digit((2.5, -3.5, 0.6, 0.75), direction, (-0.08, -0.07, 0), (4.5, 3.2, 2.3))


def _build_toes(random: Random) -> Iterator[Floats]:
    deviation = random.uniform(-0.03, 0.08)
    yield from _build_digit(
        (-2, -4.5, 8.1, 1.15), (-0.1, -0.33, 0.95), (deviation, 0.17, 0), (6.3, 3.2, 2.5)
    )
    for toe in range(4):
        base = (1.05 * toe - 0.4, -4 - 0.65 * toe, 7.9 - 0.5 * toe, 0.64)
        lengths = [(1 - 0.05 * toe) * length for length in (7.6, 2.7, 1.4, 1.1)]
        yield from _build_digit(base, (0.06 * toe, 0.09 * toe - 0.38, 0.95), (0, 0.1, 0), lengths)


def _build_strands(
    random: Random, tissue: str, count: int, start: Knot, displacement_ranges: Sequence[float]
) -> Iterator[Floats]:
    """Yield `count` random tapering curves from `start`.

    `displacement_ranges` holds the minimum and maximum displacement along x, y and z.
    """
    for _ in range(count):
        displacement = [
            random.uniform(low, high)
            for low, high in zip(displacement_ranges[::2], displacement_ranges[1::2], strict=True)
        ]
        knots = [
            [
                s + t * w + random.uniform(-0.7, 0.7)
                for s, w in zip(start[:3], displacement, strict=True)
            ]
            + [start[3] * (1.15 - t)]
            for t in (0.15, 0.45, 0.75, 1)
        ]
        yield build_capsules(tissue, (1, 1, 1), *knots)


def _build_vessels(random: Random) -> Iterator[Floats]:
    for side in (-1, 1):
        displacement_ranges = (2 * side, 8 * side, -11, 9, -6, 6)
        yield from _build_strands(
            random, "vessel", 12, (3.5 * side, 40, 0, 0.4), displacement_ranges
        )


def _build_bowel_gas(random: Random) -> Iterator[Floats]:
    for _ in range(random.randint(4, 10)):
        x, y, knots = random.uniform(-9, 9), random.uniform(4, 26), []
        for _ in range(4):
            x, y = x + random.uniform(-2, 2), y + random.uniform(-2, 2)
            knots.append((x, y, 5, random.uniform(0.6, 1.8)))
        yield build_capsules("air", (1, 1, 1.2), *knots)


def _build_ducts(random: Random) -> Iterator[Floats]:
    start = (5.6, -0.5, 0, random.uniform(0.2, 0.45))
    yield from _build_strands(
        random, "gland", random.randint(20, 40), start, (-6, -2.5, -6.5, 6.5, 0, 0)
    )


def build_implant(bone: Floats) -> Floats:
    """Return a fixation plate along the capsule `bone`, with screws across it."""
    start, along, r = bone[START], bone[END] - bone[START], bone[OUTER]
    across = np.array([r, 0, 0] if abs(along[1]) > abs(along[0]) else [0, r, 0])
    screw_heads = [start + across + t * along for t in (0, 0.25, 0.5, 0.75, 1)]
    rods = [(screw_heads[0], screw_heads[-1], 0.22 * r)] + [
        (head, head - 2.1 * across, 0.12 * r) for head in screw_heads
    ]
    return assemble_bodies(
        [build_capsules("metal", (1, 1, 1), (*a, size), (*b, size)) for a, b, size in rods]
    )


_FIXED_BUILDERS = {"head": _build_teeth, "spine": _build_vertebrae, "chest": _build_ribs}
_RANDOM_BUILDERS: dict[str, Callable[[Random], Iterator[Floats]]] = {
    "hand": _build_fingers,
    "foot": _build_toes,
    "chest": _build_vessels,
    "pelvis": _build_bowel_gas,
    "breast": _build_ducts,
}


def assemble_bodies(bodies: Sequence[Floats], first_body_id: int = 0) -> Floats:
    """Concatenate `bodies`, and give each unmerged body a distinct id from `first_body_id` up."""
    capsules = np.concatenate(bodies)
    body_ids = np.repeat(
        np.arange(first_body_id, first_body_id + len(bodies)), [len(body) for body in bodies]
    )
    capsules[:, BODY] = np.where(capsules[:, BODY] < 0, capsules[:, BODY], body_ids)
    return capsules


@cache
def _load_fixed_parts() -> dict[str, tuple[Floats, Floats]]:
    """Parse `anatomy.txt` into the joint position and the capsules of each part."""
    parts = {}
    text = Path(__file__).with_suffix(".txt").read_text(encoding="utf-8")
    for index, section in enumerate(text.split("\n@")[1:]):
        header, *rows = (line.split("#")[0] for line in section.strip().splitlines())
        name, *joint = header.split()
        bodies = list(_FIXED_BUILDERS[name]()) if name in _FIXED_BUILDERS else []
        for row in rows:
            (tissue_spec, *shape), *points = (cell.split() for cell in row.split("|"))
            knots = np.array(points, dtype=float)
            knots = _cut_corners(_cut_corners(knots)) if "~" in tissue_spec else knots
            semi_axes = [float(length) for length in shape]
            body = build_capsules(tissue_spec.lstrip("+~="), semi_axes, *knots.tolist())
            bodies.append(np.vstack([bodies.pop(), body]) if "+" in tissue_spec else body)
            if "=" in tissue_spec:
                bodies.append(mirror_capsules(body))
            if tissue_spec == "organ":  # so that the organ displaces the air of a lung, and no more
                bodies.append(build_capsules("lung", semi_axes, *knots.tolist()))
        parts[name] = np.array(joint, dtype=float), assemble_bodies(bodies, 1000 * (index + 1))
    return parts


def build_part(name: str, random: Random) -> tuple[Floats, Floats]:
    """Return the position of a part's joint, and the part's capsules relative to that joint."""
    joint, fixed_capsules = _load_fixed_parts()[name]
    if name not in _RANDOM_BUILDERS:
        return joint, fixed_capsules.copy()
    random_capsules = assemble_bodies(
        list(_RANDOM_BUILDERS[name](random)), int(fixed_capsules[:, BODY].max()) + 1
    )
    return joint, np.vstack([fixed_capsules, random_capsules])
