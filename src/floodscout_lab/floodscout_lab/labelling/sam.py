"""SAM 2, as labelling uses it: points to a mask, and a mask through the frames after it."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor

from floodscout_core.images.frame import Image, Mask, size_of
from floodscout_lab.datasets.points import Point
from ttr_segmentation.hardware import choose_device, choose_dtype
from ttr_segmentation.networks.hub import load_pretrained
from ttr_segmentation.working_image import normalise, shrink


class Sam:
    """Its masks are 255 for water and 0 for land."""

    def __init__(self, name: str) -> None:
        self._device = choose_device()
        self._dtype = choose_dtype(self._device)
        model = load_pretrained("Sam2VideoModel", name, option="--sam")
        self._model = model.to(self._device, self._dtype)
        self._side: int = model.config.image_size

    @torch.inference_mode()
    def outline(self, image: Image, points: Sequence[Point]) -> Mask:
        """All the bodies of water. A land point that names no body counts for each."""
        bodies = sorted({point.body for point in points if point.is_water})
        if not bodies:
            return np.zeros(image.shape[:2], np.uint8)
        session, scale = self._session(), self._side / np.array(size_of(image))
        for number, body in enumerate(bodies):
            own = [p for p in points if p.body == body or not (p.body or p.is_water)]
            places = torch.tensor([[[((p.x, p.y) * scale).tolist() for p in own]]])
            sides = torch.tensor([[[p.is_water for p in own]]], dtype=torch.int32)
            prompt = {"point_coords": places, "point_labels": sides}
            session.add_point_inputs(session.obj_id_to_idx(number), 0, prompt)
            session.obj_with_new_inputs.append(number)
        return self._step(session, 0, image)

    @torch.inference_mode()
    def follow(
        self, known: Sequence[tuple[Image, Mask]], images: Iterable[Image]
    ) -> Iterator[Mask]:
        """The masks of `images`, which come after the `known` frames. Memory grows with them."""
        known = [(image, mask) for image, mask in known if mask.any()]
        session = self._session()
        for index, (image, mask) in enumerate(known):
            square = cv2.resize(mask, (self._side,) * 2) > 127
            session.add_mask_inputs(
                session.obj_id_to_idx(0), index, torch.tensor(square)[None, None]
            )
            session.obj_with_new_inputs.append(0)
            self._step(session, index, image)
        for index, image in enumerate(images, len(known)):
            yield self._step(session, index, image) if known else np.zeros_like(image[..., 0])

    def _session(self) -> Any:
        from transformers import Sam2VideoInferenceSession

        return Sam2VideoInferenceSession(
            inference_device=self._device, inference_state_device=self._device, dtype=self._dtype
        )

    def _step(self, session: Any, index: int, image: Image) -> Mask:
        square = normalise(shrink(image, (self._side,) * 2))
        pixels: Tensor = torch.from_numpy(square).permute(2, 0, 1)
        logits = self._model(session, frame_idx=index, frame=pixels).pred_masks.amax((0, 1))
        return (cv2.resize(logits.float().cpu().numpy(), size_of(image)) > 0) * np.uint8(255)
