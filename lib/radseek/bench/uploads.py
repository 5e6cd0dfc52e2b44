"""An uploaded image. It is held in memory only, so it cannot outlive the bench."""

from dataclasses import dataclass, field

from radseek.collection.collection import Collection
from radseek.collection.directory_loader import build_image_table, build_skipped_table
from radseek.collection.images import Grey, compute_pixel_digest, decode_image, describe_read_error
from radseek.collection.reading.colour import Colour
from radseek.collection.reading.decoded_image import DecodedImage, Header
from radseek.errors import InputError

#: Enough for the reader's maximum number of pixels, at four bytes each.
MAX_UPLOAD_MEGABYTES = 500


@dataclass(frozen=True, eq=False, repr=False)
class Upload(Collection):
    """A collection of one image that has no file."""

    uploaded_image: DecodedImage = field(kw_only=True)

    def load(self, path: str, digest: str) -> Grey:
        return self.uploaded_image.pixels

    def load_colour(self, path: str, digest: str, colour_digest: str) -> Colour:
        if colour_digest and self.uploaded_image.colour is not None:
            return self.uploaded_image.colour
        return super().load_colour(path, digest, "")


class UploadBuffer:
    """Joins the chunks in which a browser sends a file."""

    def __init__(self) -> None:
        self._content = bytearray()

    def add_chunk(self, name: str, size: int, offset: int, chunk: bytes) -> Upload | None:
        """Return the decoded image once all `size` bytes have arrived. Its header is not kept."""
        if size > MAX_UPLOAD_MEGABYTES * 1e6:
            raise InputError(
                f"{name}: larger than {MAX_UPLOAD_MEGABYTES} MB ({size / 1e6:,.0f} MB); shrink it"
            )
        self._content[offset:] = chunk
        if len(self._content) < size:
            return None
        content, self._content = bytes(self._content), bytearray()
        try:
            image = decode_image(content)._replace(header=Header())
        except (InputError, OSError) as error:
            raise InputError(f"{name}: {describe_read_error(error)}") from error
        digest, colour_digest = map(compute_pixel_digest, (image.pixels, image.colour))
        table = build_image_table([name], [""], [digest], colour_digest=[colour_digest])
        return Upload("upload", table, build_skipped_table([]), uploaded_image=image)
