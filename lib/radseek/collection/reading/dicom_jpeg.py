"""A pydicom plugin for the JPEG transfer syntaxes that Pillow cannot decode.

pydicom's own plugins for them are under the GPL, or have no wheels for the newest Python.
"""

import imagecodecs
from pydicom import uid
from pydicom.pixels import get_decoder
from pydicom.pixels.decoders.base import DecodeRunner

NAME = "imagecodecs"
DECODER_DEPENDENCIES = dict.fromkeys(
    (uid.JPEGLossless, uid.JPEGLosslessSV1, uid.JPEGExtended12Bit, *uid.JPEGLSTransferSyntaxes),
    (NAME,),
)


def is_available(syntax: str) -> bool:
    """Return whether this plugin decodes `syntax`. pydicom requires this name."""
    return syntax in DECODER_DEPENDENCIES


def decode_frame(stream: bytes, runner: DecodeRunner) -> bytes:
    """Decode one frame, and tell `runner` the layout of the returned samples."""
    if runner.transfer_syntax in uid.JPEGLSTransferSyntaxes:
        pixels = imagecodecs.jpegls_decode(stream)
    else:
        # No conversion here, since pydicom converts the colour space according to the header.
        colour_space = "RGB" if runner.samples_per_pixel == 3 else None
        pixels = imagecodecs.jpeg8_decode(
            stream, colorspace=colour_space, outcolorspace=colour_space
        )
    runner.set_option("bits_allocated", 8 * pixels.itemsize)
    if pixels.ndim == 3:
        runner.set_option("planar_configuration", int(pixels.shape[2] != 3))
    return pixels.tobytes()


for _syntax in DECODER_DEPENDENCIES:
    get_decoder(_syntax).add_plugin(NAME, (__name__, decode_frame.__name__))
