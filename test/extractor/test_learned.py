import dataclasses
import json
from pathlib import Path

import numpy as np
import pytest
import safetensors
import safetensors.torch
import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from floodscout import AskSettings, FilterRecipe, InputError, Segmenter, ask, load_task, train_task
from floodscout.cli import main
from floodscout_core.answering.questions import FLOODNET_KINDS, Question, QuestionKind
from floodscout_core.masks.classes import FLOODNET, UNKNOWN
from floodscout_core.masks.task_mask import TaskMask
from floodscout_lab.task_training.joint import JointTrainer
from floodscout_lab.task_training.losses import corner_loss, sparsity_loss
from floodscout_lab.task_training.recipe import TaskRecipe
from floodscout_link.codec.cost import link_bytes
from masks import FLOODED_ROAD, GRASS, TREE, WATER, blobs, street
from scenes import write_photo
from semantic_extractor.answering.answer import answer
from semantic_extractor.learned.answerer import Answerer
from semantic_extractor.learned.classifier import DamageClassifier
from semantic_extractor.learned.planes import Paint, to_planes
from semantic_extractor.learned.predictors import PREDICTORS, PaperPredictor
from ttr_segmentation.networks.pspnet import PSPNet
from ttr_segmentation.settings import SegmenterSettings

GOLDEN = Path(__file__).parent / "golden"
QUICK = FilterRecipe(max_side=16, steps=150, batch_size=8, learning_rate=0.01, corner_weight=0)


def millions(network):
    return sum(parameter.numel() for parameter in network.parameters()) / 1e6


def test_the_papers_networks_have_its_sizes():
    """Table VI. Its PSPNet also counts 2.4 million of an auxiliary head and a deeper stem."""
    with torch.device("meta"):
        segmenter, predictor = PSPNet("resnet50", 10).eval(), PaperPredictor(FLOODNET).eval()
        wordings = [kind.value for kind in FLOODNET_KINDS]
        answerer = Answerer(FLOODNET, visual_encoder="resnet50", wordings=wordings, text_width=1024)
        classifier = DamageClassifier(FLOODNET, visual_encoder="resnet50")
        photo, planes = torch.zeros(2, 3, 224, 224), torch.zeros(2, 10, 224, 224)
    assert segmenter.encoder(photo)[0].shape == (2, 2048, 28, 28)
    assert [level[0].output_size for level in segmenter.pyramid] == [1, 2, 3, 6]
    assert millions(segmenter) + 2.4 == pytest.approx(49.073, abs=0.1)
    with FlopCounterMode(display=False) as counter:
        assert predictor(planes).shape == (2, 1, 224, 224)
    assert millions(predictor) == pytest.approx(0.044, abs=0.0005)
    assert counter.get_total_flops() / 4e9 == pytest.approx(13.359, rel=0.001)
    assert (answerer(planes).shape, classifier(planes).shape) == ((2, 57, 7), (2, 3))


def test_the_papers_predictor_trains_on_the_values_that_it_gives_in_flight():
    predictor, planes = PaperPredictor(FLOODNET), to_planes(blobs(13, 9, side=2)[None], 10)
    trained = predictor.train()(planes)
    assert trained.std() > 1e-4
    torch.testing.assert_close(trained, predictor.eval()(planes), rtol=0, atol=1e-6)


def test_a_dropped_pixel_is_not_painted_as_background():
    colours = Paint(FLOODNET)(to_planes(np.array([[[0, UNKNOWN]]], np.uint8), 10))
    assert colours[0, :, 0].T.tolist() == [[-2, -2, -2], [2, 2, 2]]


def has_water():
    """Masks of trees and grass, half of them with a pond."""
    masks = [blobs(16, 16, seed, (GRASS, TREE), side=5) for seed in range(40)]
    for seed, mask in enumerate(masks[::2]):
        mask[seed % 9 :, seed % 7 :][:6, :6] = WATER
    return [(mask, 1 - index % 2) for index, mask in enumerate(masks)]


def small_ground():
    torch.manual_seed(0)
    return nn.Sequential(nn.AdaptiveMaxPool2d(1), nn.Flatten(), nn.Linear(10, 2))


def kept_shares(path):
    task, masks = load_task(path), np.stack([mask for mask, _ in has_water()])
    kept = np.stack([task.apply(mask, FLOODNET).mask for mask in masks])
    assert ((kept == masks) | (kept == UNKNOWN)).all()
    return (kept != UNKNOWN).mean(), (kept[::2] == WATER).any((1, 2)).mean()


@pytest.mark.parametrize("predictor", PREDICTORS)
def test_the_downstream_loss_alone_reaches_the_predictor(tmp_path, predictor):
    for weight in (0.0, 1.0):
        recipe = dataclasses.replace(
            QUICK, predictor=predictor, sparsity_weight=0, task_weight=weight
        )
        trainer = JointTrainer(small_ground(), has_water(), tmp_path, recipe, classes=FLOODNET)
        trainer.advance()
        reached = [bool(each.grad.any()) for each in trainer.task.predictor.parameters()]
        assert set(reached) == {bool(weight)}


def test_the_downstream_loss_decides_what_is_kept_and_sparsity_how_much(tmp_path):
    def trained(**weights):
        out = tmp_path / str(len(list(tmp_path.iterdir())))
        recipe = dataclasses.replace(QUICK, **weights)
        return kept_shares(train_task(small_ground(), has_water(), out, recipe))

    shares, ponds = zip(*(trained(sparsity_weight=w) for w in (0.0, 0.3, 300.0)), strict=True)
    assert shares[0] > 0.3 > shares[1] > shares[2] == 0
    assert ponds == (1, 1, 0)
    assert trained(sparsity_weight=0.3, task_weight=0.0) == (0, 0)
    assert trained(sparsity_weight=300.0, preserve="Water") == (pytest.approx(36 / 256 / 2), 1)


def test_a_module_may_flatten_its_features_with_view(tmp_path):
    class Flattening(nn.Conv2d):
        def forward(self, planes):
            return super().forward(planes).view(len(planes), -1)

    recipe = dataclasses.replace(QUICK, steps=2)
    task = load_task(train_task(Flattening(10, 2, 15), has_water(), tmp_path, recipe))
    assert task.load_ground(Flattening(10, 2, 15))(task.planes(has_water()[0][0])).shape == (1, 8)


def test_speckle_fools_the_papers_loss_and_not_ours():
    mask, rng = blobs(128, 96, side=20), np.random.default_rng(0)
    keeps = [np.ones(mask.shape, bool), mask == WATER, rng.random(mask.shape) < 0.1]
    sizes = [link_bytes(np.where(keep, mask, UNKNOWN).astype(np.uint8)) for keep in keeps]
    odds = [torch.tensor(keep).float()[None, None] for keep in keeps]
    corners = [float(corner_loss(each, to_planes(mask[None], 10))) for each in odds]
    assert np.argsort(sizes).tolist() == np.argsort(corners).tolist() == [1, 0, 2]
    assert np.argmin([sparsity_loss(each) for each in odds]) == 2


@pytest.mark.skipif(torch.cuda.is_available(), reason="CUDA's kernels are not deterministic")
def test_a_resumed_run_ends_on_the_same_weights(tmp_path):
    recipe = dataclasses.replace(QUICK, steps=12)
    stopped = JointTrainer(small_ground(), has_water(), tmp_path / "a", recipe, classes=FLOODNET)
    for _ in range(7):
        stopped.advance()
    stopped.save()
    paths = [train_task(small_ground(), has_water(), tmp_path / name, recipe) for name in "ab"]
    torch.testing.assert_close(*map(safetensors.torch.load_file, paths), rtol=0, atol=0)
    with pytest.raises(InputError, match="a finished run"):
        train_task(small_ground(), has_water()[::-1], tmp_path / "a", recipe)
    with pytest.raises(InputError, match="started with steps 12, not 150"):
        train_task(small_ground(), has_water(), tmp_path / "a", QUICK)


@pytest.mark.parametrize(
    ("examples", "cause"),
    [
        ([], "empty"),
        ([(street() + 20, 0)], "example 0 holds the id 29"),
        ([(street().astype(float), 0)], "example 0 must be a uint8"),
        ([(street(), "wet")], "label of example 0"),
        ([(street(), 0, "a.png")], "example 0 has 3 parts"),
        ([(street(), 2)], "one logit for each label"),
    ],
)
def test_a_bad_dataset_is_named(tmp_path, examples, cause):
    with pytest.raises(InputError, match=cause):
        train_task(small_ground(), examples, tmp_path, QUICK)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format": "floodscout-weights"}, "does not hold Floodscout task weights"),
        ({"format_version": "2"}, "upgrade"),
        ({"predictor": "paper"}, "do not fit"),
        ({"max_side": "0"}, "damaged"),
        ({"preserves": "[10]"}, "damaged"),
        ({"classes": "[]"}, "damaged"),
        ({"ground": "[]"}, "damaged"),
        ({"ground": json.dumps({"job": "damage", "arguments": {"x": 1}})}, "damaged"),
    ],
)
def test_a_damaged_task_file_is_refused(tmp_path, change, cause):
    with safetensors.safe_open(GOLDEN / "damage.safetensors", "pt") as file:
        metadata = file.metadata() | change
    tensors = safetensors.torch.load_file(GOLDEN / "damage.safetensors")
    safetensors.torch.save_file(tensors, path := tmp_path / "bad.safetensors", metadata)
    with pytest.raises(InputError, match=cause):
        assert load_task(path).ground


def test_a_run_carries_on_from_the_predictor_of_a_task_file(tmp_path):
    first = train_task(
        small_ground(), has_water(), tmp_path / "a", dataclasses.replace(QUICK, steps=3)
    )
    recipe = dataclasses.replace(QUICK, start_from=str(first), seed=1)
    trainer = JointTrainer(small_ground(), has_water(), tmp_path / "b", recipe, classes=FLOODNET)
    predictors = trainer.task.predictor, load_task(first).predictor
    torch.testing.assert_close(*(each.state_dict() for each in predictors), rtol=0, atol=0)


def test_task_files_of_format_version_1_still_filter_and_answer():
    mask = street(flooded=5, dry=0, road=FLOODED_ROAD)
    for name, kind, right in (
        ("vqa-learned", QuestionKind.ROAD, "flooded"),
        ("damage", QuestionKind.DAMAGE, "medium"),
    ):
        task = load_task(GOLDEN / f"{name}.safetensors")
        made = task.apply(mask, FLOODNET)
        assert 0 < (made.mask != UNKNOWN).mean() < 0.3
        for seen in (made, TaskMask(mask=mask)):
            assert answer(seen, Question(kind), task=task) == right


def test_the_documented_recipes_made_the_shipped_tasks():
    damage = TaskRecipe(name="damage", job="damage", max_side=96, steps=1500, corner_weight=3.0)
    vqa = TaskRecipe(
        name="vqa-learned",
        preserve="flooded building, dry building",
        witness="flooded road, dry road",
        start_from="vqa-learned.safetensors",
        steps=1500,
        learning_rate=0.002,
        corner_weight=3.0,
    )
    for recipe in (vqa, damage):
        facts = load_task(recipe.name).training
        assert facts == vars(recipe) | {
            "steps_done": recipe.steps,
            "processor_s": facts["processor_s"],
        }


@pytest.fixture
def text_encoder(tmp_path):
    """A real RoBERTa, of one narrow layer."""
    transformers = pytest.importorskip("transformers")
    if not transformers.is_torch_available():
        pytest.skip("this transformers needs a newer torch")
    from tokenizers import ByteLevelBPETokenizer

    words, folder = ByteLevelBPETokenizer(), tmp_path / "roberta"
    specials = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
    words.train_from_iterator([kind.value for kind in QuestionKind], 300, special_tokens=specials)
    transformers.PreTrainedTokenizerFast(tokenizer_object=words._tokenizer).save_pretrained(folder)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1}
    config = transformers.RobertaConfig(vocab_size=300, num_hidden_layers=1, **sizes)
    transformers.RobertaModel(config).save_pretrained(folder)
    return folder


def test_the_papers_configuration_trains_on_train_alone_and_is_scored(
    data, text_encoder, tmp_path, capsys
):
    runs, held_out = tmp_path / "runs", {p: p.read_bytes() for p in data.rglob("[2-5]*.??g")}
    for path in held_out:
        path.write_bytes(b"unreadable")
    shared = f"--data {data} --steps 2 --batch-size 2 --no-pretrained"
    model = runs / "pspnet/model.safetensors"
    options = "--architecture pspnet --dataset floodnet --encoder test_resnet --crop-px 64"
    options += f" --working-pixels 16384 --settling-steps 0 --out {model.parent}"
    assert main(f"train {shared} {options}".split()) == 0
    shared += f" --visual-encoder test_resnet --max-side 64 --model {model} --unfiltered-share 0"
    for name, options in {
        "photo": f"--source photo --predictor none --text-encoder {text_encoder}",
        "paper": f"--predictor paper --text-encoder {text_encoder} --no-augment",
        "levels": "--job damage --source truth --predictor none",
    }.items():
        assert main(f"train-task {shared} {options} --name {name} --out {runs / name}".split()) == 0
    for path, content in held_out.items():
        path.write_bytes(content)
    text_encoder.rename(tmp_path / "gone")

    ground = load_task(runs / "paper/paper.safetensors").ground
    assert ground.text.shape == (8, 8) and len(ground.text.unique(dim=0)) == 8
    settings = AskSettings(task=str(runs / "paper/paper.safetensors"))
    assert ask(write_photo(tmp_path / "mask.png", street()), "Count houses", settings).isdigit()
    segmenter = Segmenter(SegmenterSettings(model=str(model)))
    segmenter.warm_up((160, 120))
    results = [segmenter.segment(np.dstack([street() * 25] * 3), time_s) for time_s in (0, 0.1)]
    assert (results[1].mask.shape, results[1].active_fraction) == ((384, 512), 1)

    command = f"study --data {data} --runs {runs} --out {tmp_path / 'report'}".split()
    assert (main(command), main(command)) == (0, 2)
    report = json.loads((tmp_path / "report/report.json").read_text())
    rows = {(row["models"], row["input"], row["answerer"]): row for row in report["questions"]}
    assert rows["", "none", "question alone"]["error %"][0] == 33.3
    assert rows["shipped", "class filter roads, at 256", "rules"]["refused"] >= 4
    assert (
        rows["runs", "photo, as JPEG", "photo"]["bytes"]
        > rows["runs", "filtered mask", "paper"]["bytes"]
    )
    assert [row["classifier"] for row in report["damage"][:: len(report["damage"]) - 1]] == [
        "majority",
        "levels",
    ]
    latency = report["question_latency"][0]
    assert latency["ms at 100 m"] == pytest.approx(8 * latency["bytes"] / 2157.6, rel=0.001)
    assert {row["task"] for row in report["fidelity"]} == {"vqa-learned", "damage", "paper"}
    assert all(
        (tmp_path / "report" / name).stat().st_size > 10**4
        for name in ("examples.png", "error_against_bytes.png")
    )
    assert "Table V:" in capsys.readouterr().out
