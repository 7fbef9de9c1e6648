"""A photo's masks at several degrees of doubt, from one pass of the network."""

from collections.abc import Iterable

from floodscout_core.images.frame import Mask, Pixels, check_size, size_of
from floodscout_core.images.scaling import enlarge, shrink
from ttr_segmentation.decode import Decoder
from ttr_segmentation.engine.sparse import dense_engine
from ttr_segmentation.segmenter import Segmenter
from ttr_segmentation.unseen import look_at, mark_unseen
from ttr_segmentation.working_image import MAX_WORKING_PIXELS, working_size

NO_DOUBT = 0.5
"""The `dry_chance` at which each pixel that can be seen gets its likeliest class."""


class MultiDecoder:
    """Gives the masks that `segmenter`'s model would give through each of `decoders`."""

    def __init__(self, segmenter: Segmenter, decoders: Iterable[Decoder]) -> None:
        self._model, self._engine = segmenter.model, dense_engine(segmenter.program)
        self._decoders = list(decoders)

    @classmethod
    def at_chances(cls, segmenter: Segmenter, dry_chances: Iterable[float]) -> "MultiDecoder":
        """For those values of the setting `dry_chance`."""
        classes, calibration = segmenter.classes, segmenter.model.calibration
        return cls(segmenter, (Decoder(classes, each, calibration) for each in dry_chances))

    def __len__(self) -> int:
        return len(self._decoders)

    def masks(self, image: Pixels, *, zoom: float = 1.0) -> list[Mask]:
        """For RGB (H, W, 3), at its size.

        `zoom` multiplies the sides that the network works at, up to the picture's own.
        """
        check_size(*size_of(image))
        pixels = min(round(zoom**2 * self._model.working_pixels), MAX_WORKING_PIXELS)
        working = shrink(image, working_size(*size_of(image), pixels))
        logits, look = self._engine.logits(working), look_at(working)
        masks = (
            mark_unseen(decoder.picture(logits)[0], working, look, self._model.classes)
            for decoder in self._decoders
        )
        return [enlarge(mask, size_of(image)) for mask in masks]
