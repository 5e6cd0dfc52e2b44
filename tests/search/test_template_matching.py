import numpy as np
import pytest

from radseek.collection.sources import open_collection
from radseek.features.words import resize
from radseek.search.template_matching import Box, Template


def test_iou_matches_manual_calculation():
    assert Box(0, 0, 0.5, 0.5).compute_iou(Box(0.25, 0, 0.75, 0.5)) == pytest.approx(1 / 3)
    assert Box(0, 0, 0.2, 0.2).compute_iou(Box(0.5, 0.5, 1, 1)) == 0


def test_finds_shifted_and_scaled_region(small_phantoms):
    images = open_collection(small_phantoms)
    hand = resize(images.pixels(images.labels.tolist().index("left hand")), 256, 256)
    shifted = np.pad(hand, ((64, 0), (0, 64)), mode="edge")
    score, box = Template(hand, Box(0.3, 0.3, 0.7, 0.7)).find(shifted)
    assert box.compute_iou(Box(0.24, 0.44, 0.56, 0.76)) > 0.6
    chest = images.pixels(images.labels.tolist().index("chest"))
    assert score > Template(hand, Box(0.3, 0.3, 0.7, 0.7)).find(chest)[0] + 0.1
