import contextlib

import pytest
import safetensors
import safetensors.torch
import torch
from hypothesis import given
from hypothesis import strategies as st

from floodscout import InputError
from floodscout_core.masks.classes import FLOODNET
from ttr_segmentation.networks.network import Calibration
from ttr_segmentation.weights import SHIPPED, load_model, save_model

DEFAULT = SHIPPED / "default.safetensors"


def rewritten(path, *, tensors=None, **changes):
    with safetensors.safe_open(DEFAULT, "pt") as file:
        metadata = file.metadata() | changes
    safetensors.torch.save_file(
        safetensors.torch.load_file(DEFAULT) | (tensors or {}), path, metadata
    )
    return path


def test_the_shipped_model_is_small_and_has_floodnets_classes(default_model):
    assert DEFAULT.stat().st_size <= 25e6
    assert default_model.classes == FLOODNET
    assert FLOODNET.water_ids == [3, 5]


def test_saving_and_loading_changes_nothing(default_model, tmp_path):
    save_model(default_model, tmp_path / "copy")
    copy = load_model(tmp_path / "copy")
    torch.testing.assert_close(
        copy.network.state_dict(), default_model.network.state_dict(), rtol=0, atol=0
    )
    assert vars(copy) | {"network": 0} == vars(default_model) | {"network": 0}


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"format": "pt"}, "does not hold Floodscout weights"),
        ({"format_version": "2"}, "upgrade Floodscout"),
        ({"encoder": "resnet18"}, "do not fit resnet18"),
        ({"encoder": "hf-hub:someone/model"}, "timm has no encoder"),
        ({"classes": "[]"}, "needs land"),
        ({"calibration": '{"dry": NaN}'}, "calibration outside"),
        ({"architecture": "dinov2", "encoder": "someone/model"}, "is not one of"),
        ({"working_pixels": "0"}, "working size"),
        ({"tensors": {"head.bias": torch.full((10,), torch.nan)}}, "not finite"),
    ],
)
def test_wrong_weights_are_refused(tmp_path, changes, cause):
    with pytest.raises(InputError, match=cause):
        load_model(rewritten(tmp_path / "wrong", **changes))


def test_pickles_and_cut_files_are_refused(tmp_path):
    torch.save({"weight": torch.ones(3)}, tmp_path / "pickle")
    (tmp_path / "cut").write_bytes(DEFAULT.read_bytes()[:1_000_000])
    for name in ("pickle", "cut"):
        with pytest.raises(InputError, match="not a whole safetensors file"):
            load_model(tmp_path / name)


@given(
    st.sampled_from(["encoder", "classes", "working_pixels", "training", "calibration"]),
    st.text(max_size=8)
    | st.sampled_from(["null", "[1]", "[{}]", "1e999", '[{"color_rgb": [1e999]}]', "[" * 9999]),
)
def test_any_metadata_loads_or_gets_a_message(tmp_path, key, text):
    with contextlib.suppress(InputError):
        assert load_model(rewritten(tmp_path / "fuzzed", **{key: text})).classes == FLOODNET


def test_weights_that_were_never_calibrated_leave_no_more_unknown(tmp_path):
    with safetensors.safe_open(DEFAULT, "pt") as file:
        metadata = {key: text for key, text in file.metadata().items() if key != "calibration"}
    safetensors.torch.save_file(safetensors.torch.load_file(DEFAULT), tmp_path / "old", metadata)
    assert load_model(tmp_path / "old").calibration == Calibration(dry=0, water=0)
