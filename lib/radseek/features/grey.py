"""The type of image that every descriptor takes."""

import numpy as np
from numpy.typing import NDArray

#: An 8-bit greyscale image of shape (height, width).
Grey = NDArray[np.uint8]
