"""The three parts of the segmenter's benchmark."""

import platform
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from floodscout.bench import flights
from floodscout.bench.contest import DENSE, METHODS, Contest
from floodscout.bench.engine import time_engine
from floodscout.bench.plan import BenchPlan
from floodscout_core.errors import InputError
from floodscout_io.footage import Footage, open_footage
from ttr_segmentation.engine.convert import convert
from ttr_segmentation.hardware import choose_device, choose_dtype
from ttr_segmentation.network import Model, Network
from ttr_segmentation.settings import SegmenterSettings
from ttr_segmentation.training.datasets import NADIR, OBLIQUE, LabelledPhoto, labelled_photos
from ttr_segmentation.training.evaluation import floodnet_scorer
from ttr_segmentation.training.scores import Confusion, Scorer, rounded
from ttr_segmentation.weights import load_model
from ttr_segmentation.working_image import working_size

Row = dict[str, Any]


def run_benchmark(
    plan: BenchPlan, settings: SegmenterSettings, *, clips: list[Path], data: Path | None
) -> dict[str, list[Row]]:
    """Tables by name. All inputs are checked before anything is timed."""
    footage = [open_footage(clip) for clip in clips] if plan.covers("clips") else []
    photos = {}
    if data and plan.covers("flights"):
        photos = {name: labelled_photos(data, name, plan.split) for name in (NADIR, OBLIQUE)}
    if plan.part in ("clips", "flights") and not (footage or photos):
        raise InputError(f"there is no input for the {plan.part}: give --data DIR")

    model, device = load_model(settings.model), choose_device(settings.device)
    dtype = choose_dtype(device, settings.precision)
    machine = {
        "device": torch.cuda.get_device_name() if device.type == "cuda" else platform.machine(),
        "instructions": torch.backends.cpu.get_cpu_capability(),
        "threads": torch.get_num_threads(),
        "precision": str(dtype).removeprefix("torch."),
        "torch": torch.__version__,
    }
    report: dict[str, list[Row]] = {"machine": [machine]}
    if plan.covers("engine"):
        # Time does not depend on the weights, so ResNet-50 needs none.
        networks = {
            model.encoder: model.network,
            "resnet50": Network("resnet50", len(model.classes)),
        }
        size = working_size(4000, 3000, model.working_pixels)
        report["engine"] = [
            {"encoder": name}
            | time_engine(
                convert(network, device=device, dtype=dtype),
                size=size,
                tile_px=settings.tile_px,
                rounds=plan.frames,
            )
            for name, network in networks.items()
        ]
    if footage or photos:
        contest = Contest(settings, model)
    if footage:
        report["clips"] = [row for clip in footage for row in _clip(contest, model, clip)]
    if photos:
        scorer = floodnet_scorer(model.classes)
        report["flights"] = [
            row
            for name, every in photos.items()
            for speed in flights.SPEEDS_PX
            for row in _flight(contest, scorer, name, plan.spread(every), speed, plan.frames)
        ]
    return report


def _clip(contest: Contest, model: Model, footage: Footage) -> Iterator[Row]:
    """Clips have no labels, so accuracy is the share of pixels on dense's side of the waterline."""
    agreement, water = dict.fromkeys(METHODS, 0.0), dict.fromkeys(METHODS, 0.0)
    count = 0
    frames = tqdm(footage, footage.path.stem, total=footage.count, leave=False)
    for masks, _ in contest.run((frame.image, frame.time_s, None) for frame in frames):
        wet = {method: model.classes.is_water(mask) for method, mask in masks.items()}
        for method, flags in wet.items():
            agreement[method] += np.count_nonzero(flags == wet[DENSE]) / flags.size
            water[method] += np.count_nonzero(flags) / flags.size
        count += 1
    for method, timing in contest.take_timings().items():
        yield {
            "clip": footage.path.stem,
            **timing,
            "water_share": round(water[method] / count, 4),
            "agreement": round(agreement[method] / count, 4),
        }


def _flight(
    contest: Contest,
    scorer: Scorer,
    dataset: str,
    photos: list[LabelledPhoto],
    speed_px: int,
    frames: int,
) -> Iterator[Row]:
    """One leg over each photo. mIoU is in points: of nine classes, or of water and land."""
    legs: dict[str, list[Confusion]] = {method: [] for method in METHODS}
    for seed, photo in enumerate(tqdm(photos, f"{dataset} at {speed_px} px", leave=False)):
        leg: dict[str, list[Confusion]] = {method: [] for method in METHODS}
        views = flights.fly(*photo.read(), speed_px=speed_px, frames=frames, seed=seed)
        for masks, truth in contest.run(views):
            for method, mask in masks.items():
                leg[method].append(scorer.confusion(truth, mask))
        for method, confusions in leg.items():
            legs[method].append(np.sum(confusions, 0))
    score = scorer.class_miou if dataset == NADIR else scorer.water_land_miou
    pooled = {method: 100 * score(np.sum(each, 0)) for method, each in legs.items()}
    alone = {method: 100 * np.array(list(map(score, each))) for method, each in legs.items()}
    for method, timing in contest.take_timings().items():
        changes = np.nan_to_num(alone[method] - alone[DENSE])
        yield {
            "photos": f"{len(photos)} {dataset}",
            "px_a_frame": speed_px,
            **timing,
            "miou": rounded(pooled[method], 2),
            "change": rounded(pooled[method] - pooled[DENSE], 2),
            "legs_down_0.5": int((changes < -0.5).sum()),
            "legs_up_0.5": int((changes > 0.5).sum()),
            "worst_leg": rounded(changes.min(), 1),
        }
