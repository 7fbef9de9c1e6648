"""A photo's masks at several degrees of doubt, from one pass of the network."""

import dataclasses
from collections.abc import Iterable

import cv2

from floodscout_core.frame import Image, Mask, check_size, size_of
from ttr_segmentation.decode import Decoder
from ttr_segmentation.engine.sparse import dense_engine
from ttr_segmentation.segmenter import Segmenter
from ttr_segmentation.settings import SegmenterSettings
from ttr_segmentation.unseen import look_at, mark_unseen
from ttr_segmentation.working_image import shrink, working_size


def without_doubt(settings: SegmenterSettings) -> SegmenterSettings:
    """The settings at which each pixel that can be seen gets its likeliest class."""
    return dataclasses.replace(settings, dry_chance=0.5)


class MultiDecoder:
    """Gives the masks that `segmenter`'s model would give with each of `settings`."""

    def __init__(self, segmenter: Segmenter, settings: Iterable[SegmenterSettings]) -> None:
        self._model, self._engine = segmenter.model, dense_engine(segmenter.program)
        classes, water_chance = segmenter.classes, segmenter.model.water_chance
        self._decoders = [Decoder(classes, each.dry_chance, water_chance) for each in settings]

    def masks(self, image: Image) -> list[Mask]:
        """For RGB (H, W, 3), at its size."""
        check_size(*size_of(image))
        working = shrink(image, working_size(*size_of(image), self._model.working_pixels))
        logits, look = self._engine.logits(working), look_at(working)
        masks = (
            mark_unseen(decoder.picture(logits)[0], working, look, self._model.classes)
            for decoder in self._decoders
        )
        return [cv2.resize(m, size_of(image), interpolation=cv2.INTER_NEAREST_EXACT) for m in masks]
