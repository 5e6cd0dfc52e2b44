"""The radiographic views of `acquisition.txt`, and the simulation of one radiograph."""

from functools import cache
from pathlib import Path
from random import Random
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from radseek.phantoms import anatomy, projection
from radseek.phantoms.projection import AXES, BODY, CORE, END, OUTER, START, WALL, Floats

LONGEST_SIDE = 288
_MARKER_BITMAPS = {
    "left": "#... #... #... #... #... #... ####",
    "right": "###. #..# #..# ###. #.#. #..# #..#",
}


class View(NamedTuple):
    """A row of `acquisition.txt`. Lengths are in centimetres, and angles in degrees."""

    label: str
    irma_code: str
    parts: list[str]
    joint_axis: str
    joint_angle: float
    centre: list[float]
    field_size: list[float]
    angles: list[float]


@cache
def load_views() -> dict[str, list[View]]:
    """Return the views of each of Ko's 30 classes."""
    views: dict[str, list[View]] = {}
    for line in Path(__file__).with_suffix(".txt").read_text(encoding="utf-8").splitlines():
        if line.startswith("#"):
            continue
        name, codes, parts, (joint_axis, joint_angle), *numeric_cells = (
            cell.split() for cell in line.split("|")
        )
        centre, field_size, angles = ([float(number) for number in cell] for cell in numeric_cells)
        for side, code in zip(("left", "right"), codes, strict=False):
            label = " ".join(name).replace("*", side)
            view = View(
                label, code, parts, joint_axis, float(joint_angle), centre, field_size, angles
            )
            views.setdefault(label, []).append(view)
    return views


def _build_posed_body(view: View, random: Random) -> Floats:
    """Return the capsules of a randomly scaled and posed body, with the field centred at 0."""
    parts = [anatomy.build_part(name.lstrip("="), random) for name in view.parts]
    pivot, distal_capsules = parts[-1]
    if pivot.any():  # the trunk has no joint
        max_deviation = 18 if view.joint_axis == "x" else 9  # lateral flexion varies less
        projection.rotate_capsules(
            distal_capsules,
            view.joint_axis,
            view.joint_angle + random.triangular(-max_deviation, max_deviation),
        )
    part_capsules = []
    for name, (joint, capsules) in zip(view.parts, parts, strict=True):
        projection.translate_capsules(capsules, joint)
        part_capsules.append(capsules)
        if name.startswith("="):
            part_capsules.append(mirror_image := anatomy.mirror_capsules(capsules))
            mirror_image[mirror_image[:, BODY] > 0, BODY] += (
                500  # mirrored bones get distinct body ids
            )
    body = np.concatenate(part_capsules)
    projection.translate_capsules(body, -pivot - view.centre)
    body[body[:, BODY] == anatomy.SOFT_TISSUE_BODY, OUTER : OUTER + 4] *= random.uniform(0.97, 1.14)
    body[body[:, CORE] > 0, WALL : CORE + 1] *= random.uniform(0.75, 1.15)  # bone density
    for column in range(3):
        body[:, column : AXES.stop : 3] *= random.uniform(0.92, 1.08)
    for axis, angle, max_deviation in zip("yxz", view.angles, (20, 10, 20), strict=True):
        projection.rotate_capsules(
            body, axis, angle + random.triangular(-max_deviation, max_deviation)
        )
    return body


def compute_attenuation(view: View, random: Random) -> Floats:
    """Return the attenuation integrated along each ray. Some long bones get a metal implant."""
    body = _build_posed_body(view, random)
    zoom = random.uniform(0.8, 1.28)
    width, height = (side * zoom * random.uniform(0.88, 1.18) for side in view.field_size)
    offset = [side * random.triangular(-0.21, 0.21) for side in (width, height)]
    projection.translate_capsules(body, np.array([*offset, 0]))
    length = np.abs(body[:, END] - body[:, START])[:, :2].max(axis=1)
    shafts = body[(body[:, CORE] > 0) & (length > 3.5 * body[:, OUTER]) & (length > height / 8)]
    if len(shafts) and random.random() < 0.15:
        nearest = np.abs(shafts[:, START] + shafts[:, END])[:, :2].max(axis=1).argmin()
        body = np.vstack([body, anatomy.build_implant(shafts[nearest])])
    pixel_size = max(width, height) / (LONGEST_SIDE + 2)
    shape = round(height / pixel_size), round(width / pixel_size)
    core_texture = 1 + random.uniform(0.05, 0.25) * projection.generate_smooth_noise(
        random, shape, random.uniform(1.5, 3.5)
    )
    attenuation = projection.project_capsules(body, core_texture, pixel_size)
    attenuation *= 1 + random.uniform(0, 0.05) * projection.generate_smooth_noise(
        random, shape, random.uniform(8, 30)
    )
    return attenuation[:, ::-1] if view.label.startswith("right") else attenuation


def render_radiograph(view: View, random: Random) -> NDArray[np.uint8]:
    """Return an 8-bit radiograph with random exposure, collimation, side marker and noise."""
    image = projection.apply_characteristic_curve(compute_attenuation(view, random), random)
    rows, columns = image.shape
    if random.random() < 0.45:
        collimator_level = random.choice((0, 0, 0, 0, 0.9))
        top, left, bottom, right = (random.randint(0, side // 12) for side in image.shape * 2)
        image[:top] = image[rows - bottom :] = image[:, :left] = image[:, columns - right :] = (
            collimator_level
        )
    if random.random() < 0.4:
        bitmap = _MARKER_BITMAPS.get(view.label.split()[0], _MARKER_BITMAPS["left"])
        marker = (np.array([list(row) for row in bitmap.split()]) == "#").repeat(2, 0).repeat(2, 1)
        y, x = random.randint(8, rows // 4), random.choice((10, columns - 18))
        image[y : y + 14, x : x + 8][marker] = 0.95
    scatter = random.uniform(0, 18) * (
        1 + projection.generate_smooth_noise(random, image.shape, 250)
    )
    noise = random.triangular(1, 12, 1) * projection.generate_smooth_noise(
        random, image.shape, random.uniform(1, 2)
    )
    intensity = random.uniform(210, 255) * image + scatter + noise * (0.6 + image)
    return projection.apply_binomial_blur(intensity).clip(0, 255).astype(np.uint8)
