import copy
import functools

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional

from floodscout_core.errors import InputError
from ttr_segmentation.engine import addresses, compiled, onednn
from ttr_segmentation.engine.convert import UnsupportedLayerError, convert
from ttr_segmentation.engine.layers import Convolution, GlobalMean
from ttr_segmentation.engine.sparse import SparseEngine, batch_size, cut_into_tiles, warm_up
from ttr_segmentation.network import Network

ENCODERS = ["mobilenetv3_large_100", "resnet18", "resnet26d", "efficientnet_b0", "unusual"]


class Unusual(nn.Module):
    """What the encoders lack: pooling of negative values, dilation, a loose norm, joining."""

    def __init__(self):
        super().__init__()
        self.stem, self.pool = nn.Conv2d(3, 5, 3, 2, 1), nn.MaxPool2d(3, 2, 1)
        self.norm, self.wide = nn.BatchNorm2d(5), nn.Conv2d(5, 5, 3, padding=9, dilation=9)
        self.smooth, self.head = nn.AvgPool2d(3, 1, 1), nn.Conv2d(10, 3, 1)

    def forward(self, x):
        x = self.pool(self.stem(x) + self.stem(x).sigmoid().sigmoid())
        wide = self.wide(self.norm(x))
        return self.head(torch.cat([functional.relu(wide) + wide, self.smooth(x)], dim=1))


@functools.cache
def build(encoder):
    """Random weights, with batch norms that matter and keep the signal alive."""
    torch.manual_seed(0)
    network = Unusual() if encoder == "unusual" else Network(encoder, 4)
    for module in network.modules():
        if isinstance(module, nn.BatchNorm2d):
            nn.init.uniform_(module.weight, 0.5, 1.2)
            nn.init.normal_(module.bias, 0, 0.3)
            module.momentum = 1.0
    with torch.no_grad():
        network.train()(torch.cat([picture(seed, 96, 96) for seed in range(6)]).permute(0, 3, 1, 2))
    return network.eval(), convert(network)


def picture(seed, height, width):
    generator = torch.Generator().manual_seed(seed)
    cast = torch.randn(3, generator=generator)  # so that pooled values differ between pictures
    return torch.randn(1, height, width, 3, generator=generator) + 0.5 * cast


@torch.no_grad()
def plain(network, image):
    return network(image.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)


def update(engine, image, active, origin=(0, 0)):
    chosen = torch.from_numpy(np.flatnonzero(active))
    inside = cut_into_tiles(torch.ones_like(image[..., :1]), engine.tile_px)[chosen, ..., 0] > 0
    pixels = cut_into_tiles(image, engine.tile_px)[chosen]
    engine.update(np.argwhere(active) + origin, pixels, inside.numpy())


def assemble(engine, grid, like, origin=(0, 0)):
    tiles = engine.read(np.argwhere(np.ones(grid)) + origin)[0][:, 1:-1, 1:-1]
    whole = tiles.unflatten(0, grid).transpose(1, 2).flatten(2, 3).flatten(0, 1)
    return whole[None, : like.shape[1], : like.shape[2]]


def assert_same(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=5e-4 * float(expected.abs().max()))


class MaskedReference:
    """The unconverted network, run whole, whose layers keep their old output in idle tiles."""

    def __init__(self, network, tile_px):
        self.network, self.tile_px, self.kept = copy.deepcopy(network), tile_px, {}
        for module in self.network.modules():
            if isinstance(module, nn.Conv2d | nn.MaxPool2d | nn.AvgPool2d):
                module.register_forward_hook(self.mask)

    def __call__(self, image, active):
        self.active, self.height, self.calls = torch.from_numpy(active), image.shape[1], 0
        pixels = self.mask(None, None, image.permute(0, 3, 1, 2))
        return plain(self.network, pixels.permute(0, 2, 3, 1))

    def mask(self, module, inputs, output):
        self.calls += 1
        if output.shape[2] == 1:  # squeeze-and-excitation
            return output
        side = self.tile_px * output.shape[2] // self.height
        active = self.active.repeat_interleave(side, 0).repeat_interleave(side, 1)
        active = active[: output.shape[2], : output.shape[3]]
        self.kept[self.calls] = torch.where(active, output, self.kept.get(self.calls, output))
        return self.kept[self.calls].clone()


@st.composite
def layouts(draw):
    tile_px = draw(st.sampled_from([32, 64]))
    height, width = (32 * draw(st.integers(2, 5)) for _ in range(2))
    return tile_px, height, width, (-(-height // tile_px), -(-width // tile_px))


@pytest.mark.parametrize("encoder", [*ENCODERS, "resnet50"])
@settings(max_examples=5)
@given(layouts(), st.integers(0, 1000))
def test_all_tiles_active_equals_the_dense_network(encoder, layout, seed):
    (network, program), (tile_px, height, width, grid) = build(encoder), layout
    image = picture(seed, height, width)
    expected = plain(network, image)
    engine = SparseEngine(program, rows=grid[0], columns=grid[1], tile_px=tile_px)
    update(engine, image, np.ones(grid, bool))
    assert_same(assemble(engine, grid, expected), expected)
    assert_same(program.run(image), expected)


@pytest.mark.parametrize("encoder", ENCODERS)
@settings(max_examples=8)
@given(layouts(), st.data())
def test_any_sequence_of_active_sets_equals_the_masked_reference(encoder, layout, data):
    (network, program), (tile_px, height, width, grid) = build(encoder), layout
    engine = SparseEngine(program, rows=grid[0] + 1, columns=grid[1] + 2, tile_px=tile_px)
    reference, count = MaskedReference(network, tile_px), grid[0] * grid[1]
    some = st.sets(st.integers(0, count - 1), min_size=1)
    for seed, chosen in enumerate(
        [None, *data.draw(st.lists(some | st.none(), min_size=2, max_size=5))]
    ):
        image = picture(seed, height, width)
        active = np.isin(np.arange(count), list(chosen or range(count))).reshape(grid)
        if chosen is None:
            engine.run_dense(image, (1, 1))
        else:
            update(engine, image, active, (1, 1))
        expected = reference(image, active)
        assert_same(assemble(engine, grid, expected, (1, 1)), expected)


@pytest.mark.parametrize("encoder", ["mobilenetv3_large_100", "unusual"])
@pytest.mark.parametrize("scroll", [(0, -1), (1, 0), (1, -1)])
def test_scrolling_keeps_features_and_wraps_nothing_round(encoder, scroll):
    network, program = build(encoder)
    engine, reference = (
        SparseEngine(program, rows=3, columns=4, tile_px=64),
        MaskedReference(network, 64),
    )
    image, active = picture(0, 128, 192), np.array([[1, 0, 0], [0, 0, 1]], bool)
    engine.run_dense(image, (0, 1))
    reference(image, np.ones((2, 3), bool))
    engine.scroll(*scroll)
    origin = scroll[0], 1 + scroll[1]
    update(engine, picture(1, 128, 192), active, origin)
    expected = reference(picture(1, 128, 192), active)
    assert_same(assemble(engine, (2, 3), expected, origin), expected)


@pytest.mark.parametrize("leave", ["forget", "scroll"])
def test_tiles_that_left_the_picture_read_as_padding(leave):
    network, program = build("mobilenetv3_large_100")
    engine = SparseEngine(program, rows=2, columns=3, tile_px=64)
    engine.run_dense(picture(0, 128, 192))
    if leave == "forget":
        engine.forget(np.array([[0, 2], [1, 2]]))
    else:
        engine.scroll(0, -1)
    image = picture(1, 128, 128)
    update(engine, image, np.ones((2, 2), bool))
    expected = plain(network, image)
    assert_same(assemble(engine, (2, 2), expected), expected)


def test_only_active_tiles_reach_the_convolutions(monkeypatch):
    engine = SparseEngine(build("resnet18")[1], rows=4, columns=4, tile_px=64)
    cells, slide = [], Convolution.slide

    def counted(self, x, padding):
        cells.append((y := slide(self, x, padding)).numel())
        return y

    monkeypatch.setattr(Convolution, "slide", counted)
    engine.run_dense(picture(0, 256, 256))
    dense, cells[:] = sum(cells), []
    update(engine, picture(1, 256, 256), np.eye(4, dtype=bool))
    assert 4 * sum(cells) == dense


@pytest.mark.parametrize("encoder", ["mobilenetv3_large_100", "unusual"])
@pytest.mark.parametrize("is_compiled", [True, False], ids=["as on Arm", "as on a GPU"])
def test_the_portable_kernels_give_the_same(encoder, is_compiled, monkeypatch):
    monkeypatch.setattr(onednn, "is_usable", lambda *_: False)
    monkeypatch.setattr(compiled, "suits", lambda _: is_compiled)
    network = build(encoder)[0]
    engine = SparseEngine(convert(network), rows=2, columns=3, tile_px=64)
    reference = MaskedReference(network, 64)
    engine.run_dense(picture(0, 96, 128))
    reference(picture(0, 96, 128), np.ones((2, 2), bool))
    for seed, active in enumerate([np.eye(2, dtype=bool), np.ones((2, 2), bool)], 1):
        update(engine, picture(seed, 96, 128), active)
        expected = reference(picture(seed, 96, 128), active)
        assert_same(assemble(engine, (2, 2), expected), expected)


@settings(max_examples=40)
@given(
    channels=st.sampled_from([15, 16, 17, 40]),
    kernel=st.sampled_from([3, 5]),
    stride=st.sampled_from([1, 2]),
    dilation=st.sampled_from([1, 1, 2]),
    activation=st.sampled_from([nn.Identity, nn.ReLU, nn.ReLU6, nn.Hardswish, nn.SiLU]),
    tile_px=st.sampled_from([2, 4, 6, 8]),
)
def test_any_depthwise_layer_equals_torchs(channels, kernel, stride, dilation, activation, tile_px):
    torch.manual_seed(0)
    reach = dilation * (kernel // 2)
    layer = nn.Conv2d(channels, channels, kernel, stride, reach, dilation, groups=channels)
    network = nn.Sequential(nn.Conv2d(3, channels, 1), layer, activation())
    image = 20 * picture(0, 3 * tile_px - 2, 2 * tile_px)  # bright enough to reach each clamp
    engine = SparseEngine(convert(network), rows=3, columns=2, tile_px=tile_px)
    grid = -(-image.shape[1] // tile_px), 2
    update(engine, image, np.ones(grid, bool))
    expected = plain(network, image)
    assert_same(assemble(engine, grid, expected), expected)


@pytest.mark.parametrize(
    ("device", "dtype"), [("cpu", torch.bfloat16), ("cpu", torch.float16), ("cuda", torch.float16)]
)
def test_half_precision_is_close(device, dtype, default_model, flight):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("there is no CUDA device")
    image = (torch.from_numpy(flight.render(0)[0][None, :192, 600:824]) - 115.0) / 58
    program = convert(default_model.network, device=torch.device(device), dtype=dtype)
    engine = SparseEngine(program, rows=3, columns=4, tile_px=64)
    update(engine, image, np.ones((3, 4), bool))
    expected = plain(default_model.network, image)
    error = assemble(engine, (3, 4), expected).cpu().float() - expected
    assert error.norm() < 0.06 * expected.norm()


def test_nothing_is_compiled_after_the_warm_up():
    program, kernels = build("mobilenetv3_large_100")[1], [addresses._squares, compiled.scatter]
    kernels += [compiled.gather, compiled.pool, compiled.depthwise]
    warm_up(program, 64)
    before = [list(kernel.signatures) for kernel in kernels]
    engine = SparseEngine(program, rows=2, columns=3, tile_px=64)
    engine.run_dense(picture(0, 96, 192))
    for count in (1, 2, 3):
        update(engine, picture(count, 96, 192), np.arange(6).reshape(2, 3) >= 6 - count)
        engine.read(np.array([[0, 0]] * count))
    assert [kernel.signatures for kernel in kernels] == before
    assert len(addresses._squares.signatures) == 1


def test_pooling_a_large_flat_map_keeps_its_mean():
    mean = GlobalMean()(torch.full((1, 1080, 960, 17), 1.3))
    torch.testing.assert_close(mean, torch.full((17,), 1.3), rtol=1e-4, atol=0)


def test_a_callers_autocast_changes_nothing(monkeypatch):
    monkeypatch.setattr(onednn, "is_usable", lambda *_: False)
    network, image = build("mobilenetv3_large_100")[0], picture(0, 64, 128)
    engine = SparseEngine(convert(network), rows=1, columns=2, tile_px=64)
    with torch.autocast("cpu"):
        update(engine, image, np.ones((1, 2), bool))
    expected = plain(network, image)
    assert_same(assemble(engine, (1, 2), expected), expected)


def test_what_does_not_fit_the_caches_is_refused():
    program = convert(nn.Sequential(nn.Conv2d(3, 64, 3, 1, 1), nn.MaxPool2d(2)))
    engine = SparseEngine(program, rows=2, columns=2, tile_px=32)
    with pytest.raises(ValueError, match="32 by 32"):
        engine.update(np.array([[0, 0]]), picture(0, 64, 64), np.ones((1, 32, 32), bool))
    with pytest.raises(IndexError):
        engine.read(np.array([[2, 0]]))
    with pytest.raises(IndexError):
        compiled.scatter(np.ones(4, np.float32), np.array([0, 2]), np.zeros(5, np.float32))


class Flips(nn.Module):
    def forward(self, x):
        return x.flip(3)


class Branches(nn.Module):
    def forward(self, x):
        return x if x.sum() > 0 else x + x


class Standardised(nn.Conv2d):
    pass


@pytest.mark.parametrize(
    "layer",
    [
        nn.GroupNorm(1, 3),
        nn.Upsample(scale_factor=2, mode="bilinear"),
        nn.AdaptiveAvgPool2d(3),
        nn.Conv2d(3, 3, 3),
        nn.Conv2d(3, 3, 3, padding=1, padding_mode="reflect"),
        nn.Conv2d(3, 3, (1, 3), padding=(0, 1)),
        nn.MaxPool2d(3, 2, 1, ceil_mode=True),
        nn.AvgPool2d(3, 1, 1, count_include_pad=False),
        nn.BatchNorm2d(3, track_running_stats=False),
        Standardised(3, 3, 1),
        Flips(),
        Branches(),
    ],
    ids=repr,
)
def test_a_layer_that_cannot_run_exactly_is_refused_by_name(layer):
    network = nn.Sequential(nn.Conv2d(3, 3, 2, 2))
    network.add_module("culprit", layer)
    with pytest.raises(UnsupportedLayerError, match="layer 'culprit'"):
        convert(network)


@pytest.mark.parametrize(
    ("encoder", "layer"),
    [("tf_efficientnet_b0", "encoder.conv_stem"), ("convnext_atto", "encoder.stem_1")],
)
def test_unsuitable_timm_encoders_are_refused_by_name(encoder, layer):
    with pytest.raises(UnsupportedLayerError, match=layer):
        convert(Network(encoder, 4))


def test_a_tile_smaller_than_a_stride_is_refused():
    with pytest.raises(InputError, match="stride 32"):
        SparseEngine(build("resnet18")[1], rows=2, columns=2, tile_px=16)


@given(st.integers(9, 5000))
def test_padding_a_batch_wastes_little(count):
    assert count <= batch_size(count) <= 1.34 * count
    assert batch_size(batch_size(count)) == batch_size(count)
