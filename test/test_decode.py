import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

from floodscout_core.classes import FLOODNET
from ttr_segmentation.decode import Decoder


def decided(probabilities):
    logits = np.full((2, 2, 10), -30.0, np.float32)
    for index, probability in probabilities.items():
        logits[..., index] = np.log(probability)
    return np.unique(Decoder(FLOODNET).picture(logits)[0]).tolist()


def test_the_water_classes_count_together():
    assert decided({9: 0.4, 5: 0.31, 3: 0.29}) == [5]
    assert decided({9: 0.31, 6: 0.29, 5: 0.4}) == [9]


@given(st.integers(0, 1000), st.integers(2, 9), st.integers(2, 9))
def test_it_equals_bilinear_upsampling_and_argmax(seed, height, width):
    torch.manual_seed(seed)
    logits = torch.randn(1, 10, height, width) * 3
    logits[:, 9] += 4
    scores = logits.clone()
    for side in ([3, 5], [0, 1, 2, 4, 6, 7, 8, 9]):
        group = logits[:, side]
        scores[:, side] = group - group.amax(1, keepdim=True) + group.logsumexp(1, keepdim=True)
    expected = functional.interpolate(scores, scale_factor=4, mode="bilinear").argmax(1)[0].numpy()
    decoder, cells = Decoder(FLOODNET), logits[0].permute(1, 2, 0).numpy()
    ids, leads = decoder.picture(cells)
    assert (ids == expected).all()
    assert ((leads > 0) == FLOODNET.is_water(scores[0].argmax(0).numpy().astype(np.uint8))).all()
    around = np.pad(cells, ((1, 1), (1, 1), (0, 0)), "edge")
    assert (decoder.tiles(around[None])[0] == expected).all()
