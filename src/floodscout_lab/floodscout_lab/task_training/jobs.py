"""Trainers for Floodscout's own ground models."""

from pathlib import Path
from typing import Any

import torch

from floodscout_core.answering.questions import FLOODNET_KINDS
from floodscout_lab.datasets.collection import NADIR, classes_of, unlabelled_photos
from floodscout_lab.task_training.damage_examples import DamageExamples, grade
from floodscout_lab.task_training.joint import Examples, JointTrainer
from floodscout_lab.task_training.question_file import find_questions
from floodscout_lab.task_training.recipe import TaskRecipe
from floodscout_lab.task_training.scenes import read_scenes, read_unlabelled
from floodscout_lab.task_training.vqa_examples import VqaExamples
from semantic_extractor.learned.answerer import Answerer
from semantic_extractor.learned.task import build_ground
from semantic_extractor.learned.text import KINDS, encode_wordings
from ttr_segmentation.segmenter import Segmenter
from ttr_segmentation.settings import SegmenterSettings


def make_trainer(data: Path, out: Path, recipe: TaskRecipe) -> JointTrainer:
    """It opens no photo of `val` or `test`."""
    classes, takes_photos = classes_of(recipe.dataset), recipe.source == "photo"
    questions = find_questions(data / NADIR) if recipe.job == "vqa" else {}
    segmenter = None
    if recipe.source == "predicted":
        segmenter = Segmenter(SegmenterSettings(model=recipe.model, reuse="off"))
    scenes = read_scenes(data, recipe.dataset, "train", segmenter, keep_photos=takes_photos)
    arguments: dict[str, Any] = {"visual_encoder": recipe.visual_encoder}
    spec = {"job": recipe.job, "takes_photos": takes_photos, "arguments": arguments}
    examples: Examples
    if recipe.job == "damage":
        torch.manual_seed(recipe.seed)
        ground = build_ground(spec, classes)
        sides = (0.5, 0.65, 0.8, 0.95) if recipe.augment else (0.5,)
        graded = grade(scenes, data, recipe.dataset, "train", sides=sides)
        add_slips = recipe.augment and (recipe.dataset, recipe.source) == (NADIR, "predicted")
        examples = DamageExamples(graded, recipe.source, add_slips=add_slips)
    else:
        if recipe.source != "truth":
            extra = [path for path in unlabelled_photos(data) if path.stem in questions]
            scenes += read_unlabelled(extra, segmenter, keep_photos=takes_photos)
        wordings = [kind.value for kind in FLOODNET_KINDS]
        if recipe.text_encoder != KINDS:
            asked = (q for scene in scenes for q, _ in questions.get(scene.name, ()))
            wordings += sorted({q.text for q in asked if q.no_if is None} - set(wordings))
        text = encode_wordings(recipe.text_encoder, wordings)
        arguments |= {"wordings": wordings, "text_width": text.shape[1]}
        torch.manual_seed(recipe.seed)
        ground = build_ground(spec, classes, pretrained=recipe.pretrained and not recipe.start_from)
        assert isinstance(ground, Answerer)
        ground.text.copy_(text)
        examples = VqaExamples(
            scenes, questions, ground, source=recipe.source, crops=recipe.augment
        )
    return JointTrainer(ground, examples, out, recipe, classes=classes, ground_spec=spec)
