"""Finds flood water in drone video. docs/reference/python.md describes this interface."""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.3.0"

if TYPE_CHECKING:
    from floodscout.mapping.job import make_map as make_map
    from floodscout.mapping.settings import MapSettings as MapSettings
    from floodscout.running.pipeline import run as run
    from floodscout_core.answering.questions import CannotAnswerError as CannotAnswerError
    from floodscout_core.errors import InputError as InputError
    from floodscout_io.autopilots.settings import TrackSettings as TrackSettings
    from floodscout_io.recordings.footage import open_footage as open_footage
    from floodscout_io.telemetry.files import read_track as read_track
    from floodscout_lab.task_training.joint import train_task as train_task
    from floodscout_lab.task_training.recipe import FilterRecipe as FilterRecipe
    from floodscout_link.files.mask_files import read_task_mask as read_task_mask
    from semantic_extractor.answering.ask import ask as ask
    from semantic_extractor.settings import AskSettings as AskSettings
    from semantic_extractor.tasks.loading import load_task as load_task
    from ttr_segmentation.segmenter import Segmenter as Segmenter
    from ttr_segmentation.settings import SegmenterSettings as SegmenterSettings

_MODULES = {
    "AskSettings": "semantic_extractor.settings",
    "CannotAnswerError": "floodscout_core.answering.questions",
    "FilterRecipe": "floodscout_lab.task_training.recipe",
    "InputError": "floodscout_core.errors",
    "MapSettings": "floodscout.mapping.settings",
    "Segmenter": "ttr_segmentation.segmenter",
    "SegmenterSettings": "ttr_segmentation.settings",
    "TrackSettings": "floodscout_io.autopilots.settings",
    "ask": "semantic_extractor.answering.ask",
    "load_task": "semantic_extractor.tasks.loading",
    "make_map": "floodscout.mapping.job",
    "open_footage": "floodscout_io.recordings.footage",
    "read_task_mask": "floodscout_link.files.mask_files",
    "read_track": "floodscout_io.telemetry.files",
    "run": "floodscout.running.pipeline",
    "train_task": "floodscout_lab.task_training.joint",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    """Import on first use, so that the command line starts without torch."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_MODULES[name]), name)
