"""The parts of the segmenter's benchmark."""

import platform
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from floodscout.bench import figures, flights
from floodscout.bench.clips import ClipJudge, means_over_clips
from floodscout.bench.contest import Contest
from floodscout.bench.engine import time_engine
from floodscout.bench.events import compare_events
from floodscout.bench.methods import AUTO, DENSE, PAPER, Lineup, Ours
from floodscout.bench.plan import BenchPlan
from floodscout_core.errors import InputError
from floodscout_core.frame import Frame
from floodscout_io.footage import open_footage
from ttr_segmentation.engine.convert import convert
from ttr_segmentation.hardware import choose_device, choose_dtype
from ttr_segmentation.network import Network
from ttr_segmentation.settings import SegmenterSettings
from ttr_segmentation.training.datasets import NADIR, OBLIQUE, LabelledPhoto, labelled_photos
from ttr_segmentation.training.evaluation import floodnet_scorer
from ttr_segmentation.training.scores import Confusion, Scorer, rounded
from ttr_segmentation.weights import load_model
from ttr_segmentation.working_image import working_size

Row = dict[str, Any]
TAUS = 0.95, 0.98, 0.99, 0.995, 0.999


def run_benchmark(
    plan: BenchPlan, settings: SegmenterSettings, *, clips: list[Path], data: Path | None
) -> tuple[dict[str, list[Row]], dict[str, Callable[[], bytes]]]:
    """Tables, and what draws each figure. All inputs are checked before anything is timed."""
    footage = [open_footage(clip) for clip in clips] if plan.covers("clips") else []
    for each in footage:
        if not each.rate_hz:
            raise InputError(f"{each.path} holds photos, which share nothing: give videos or bags")
    photos = {}
    if data and any(map(plan.covers, ("cuts", "flights", "events", "tau"))):
        photos = {name: labelled_photos(data, name, plan.split) for name in (NADIR, OBLIQUE)}
    if plan.part not in ("segmentation", "engine") and not (footage or photos):
        raise InputError(f"there is no input for the {plan.part}: give --data DIR")

    model, device = load_model(settings.model), choose_device(settings.device)
    if model.architecture == "pspnet":
        raise InputError(
            "a PSPNet has no reuse to measure: give a model of the pyramid architecture"
        )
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
    if not (footage or photos):
        return report, {}
    lineup = Lineup(settings, model)
    pictures: dict[str, Callable[[], bytes]] = {}
    methods = {DENSE: lineup.dense[DENSE]} | lineup.cheap
    if photos:
        scorer = floodnet_scorer(model.classes)
    chosen = {name: plan.spread(every) for name, every in photos.items()}
    every_photo = [photo for some in chosen.values() for photo in some]
    if footage:
        judge = ClipJudge(Contest(lineup.dense | lineup.cheap), model, dense=lineup.dense)
        report["clips"] = [
            row
            for clip in footage
            for row in judge.rows(clip.path.stem, tqdm(clip, clip.path.stem, clip.count, False))
        ]
        report["all clips"] = means_over_clips(report["clips"])
        report["work against flow"] = judge.correlations()
        pictures["work_against_flow.png"] = partial(figures.flow_figure, judge)
    if photos and plan.covers("cuts"):
        judge = ClipJudge(Contest(lineup.dense | lineup.cheap), model, dense=lineup.dense)
        report["cuts"] = list(judge.rows("only cuts", _cuts(every_photo), with_flow=False))
    if photos and plan.covers("flights"):
        contest = Contest(methods)
        report["flights"] = [
            {"photos": f"{len(some)} {name}", "flight": kind, "px_a_frame": manoeuvre.speed_px}
            | row
            for name, some in chosen.items()
            for kind, manoeuvre in flights.MANOEUVRES.items()
            for row in _flight(contest, scorer, name, some, kind, plan.frames)
        ]
        pictures["accuracy_against_speed.png"] = partial(figures.accuracy_figure, report["flights"])
    if photos and plan.covers("events"):
        report["events"] = compare_events(methods, model.classes, every_photo)
    if photos and plan.covers("tau"):
        gates = {f"{g} {tau}": (g, tau) for g in (PAPER, AUTO) for tau in TAUS}
        tuned = {name: Ours(settings, model, reuse=g, tau=tau) for name, (g, tau) in gates.items()}
        contest = Contest({DENSE: methods[DENSE], **tuned})
        report["tau"] = [
            {"photos": f"{len(some)} {name}", "tau": gate[1]} | row | {"method": gate[0]}
            for name, some in chosen.items()
            for row in _flight(contest, scorer, name, some, "1 px", plan.frames)
            if (gate := gates.get(row["method"]))
        ]
        pictures["tau.png"] = partial(figures.tau_figure, report["tau"])
    return report, pictures


def _cuts(photos: list[LabelledPhoto]) -> Iterator[Frame]:
    for index, photo in enumerate(photos):
        image = next(flights.fly(*photo.read(), flights.Manoeuvre(), frames=2, seed=index))[0]
        yield Frame(image=image, time_s=index / flights.RATE_HZ, name="")


def _flight(
    contest: Contest,
    scorer: Scorer,
    dataset: str,
    photos: list[LabelledPhoto],
    kind: str,
    frames: int,
) -> Iterator[Row]:
    """One leg over each photo. mIoU is in points: of nine classes, or of water and land."""
    legs: dict[str, list[Confusion]] = {method: [] for method in contest.methods}
    for seed, photo in enumerate(tqdm(photos, f"{dataset}, {kind}", leave=False)):
        leg: dict[str, list[Confusion]] = {method: [] for method in contest.methods}
        views = flights.fly(*photo.read(), flights.MANOEUVRES[kind], frames=frames, seed=seed)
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
            **timing,
            "miou": rounded(pooled[method], 2),
            "change": rounded(pooled[method] - pooled[DENSE], 2),
            "legs_down_0.5": int((changes < -0.5).sum()),
            "legs_up_0.5": int((changes > 0.5).sum()),
            "worst_leg": rounded(changes.min(), 1),
        }
