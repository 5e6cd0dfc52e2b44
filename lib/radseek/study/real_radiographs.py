"""The two real radiographs in the pydicom-data package, for notebooks 02 and 05.

No real radiograph is committed, so a cell that shows them has the tags `real-images` and
`nbval-ignore-output`, and is saved without its output.
"""

from collections.abc import Callable
from pathlib import Path

from matplotlib.figure import Figure
from pydicom.data import get_testdata_file

from radseek.collection.images import read_image
from radseek.features.grey import Grey
from radseek.study.context import Study

CREDIT = (
    "Real radiographs RG1 and RG3 from the sample images of NEMA's DICOM Working Group 4, "
    "as distributed in the pydicom-data package"
)
_FILE_NAMES = {"chest (RG1)": "RG1_J2KI.dcm", "lower leg (RG3)": "RG3_J2KI.dcm"}


def show_real_radiographs(
    study: Study, draw: Callable[[dict[str, Grey]], Figure], name: str
) -> None:
    """Display and save `draw(images_by_title)` with its credit, or say which package is missing."""
    paths = {title: get_testdata_file(file, download=False) for title, file in _FILE_NAMES.items()}
    if None in paths.values():
        study.show_markdown("For this figure, run `pip install pydicom-data`.")
        return
    radiographs = {title: read_image(Path(str(path))) for title, path in paths.items()}
    study.show_image_figure(draw(radiographs), name, source=CREDIT)
