"""The main job: footage in, a folder of results out."""

import itertools
import threading
from dataclasses import asdict
from pathlib import Path
from typing import Any

from tqdm import tqdm

from floodscout.results import ResultWriter, check_destination
from floodscout_core.errors import InputError
from floodscout_core.frame import size_of
from floodscout_io.footage import open_footage
from floodscout_io.video import Video
from ttr_segmentation.segmenter import Segmenter
from ttr_segmentation.settings import SegmenterSettings


def run(
    source: str | Path,
    out: str | Path,
    settings: SegmenterSettings | None = None,
    *,
    overwrite: bool = False,
    note: str = "",
    stop: threading.Event | None = None,
) -> dict[str, Any]:
    """Segment a video, a photo or a folder of photos into `out`, and return the summary.

    `note` goes into the summary and onto the overlay. Setting `stop` ends the run after the
    frame in hand. Nothing is written or replaced until the first frame and the model have loaded;
    until then `stop` raises KeyboardInterrupt.
    """
    footage, out = open_footage(source), Path(out)
    check_destination(out, source=footage.path, overwrite=overwrite)
    remaining = iter(footage)
    frame = next(remaining)
    # A bare list would keep the first frame in memory for the whole run.
    frames = itertools.chain(iter([frame]), remaining)
    segmenter = Segmenter(settings)
    rate_hz = footage.rate_hz if isinstance(footage, Video) else None
    if rate_hz:
        segmenter.warm_up(size_of(frame.image))
    if stop and stop.is_set():
        raise KeyboardInterrupt
    facts = {
        "input": str(source),
        "note": note,
        "settings": asdict(segmenter.settings),
        "encoder": segmenter.model.encoder,
        "device": str(segmenter.program.device),
        "precision": str(segmenter.program.dtype).removeprefix("torch."),
    }
    writer = ResultWriter(out, classes=segmenter.classes, facts=facts, rate_hz=rate_hz, note=note)
    try:
        with tqdm(frames, "segment", total=footage.count, unit="frame") as progress:
            for frame in progress:
                writer.add(frame, segmenter.segment(frame.image, frame.time_s))
                if stop and stop.is_set():
                    return writer.finish("interrupted", footage.problems)
    except BaseException as error:
        if isinstance(error, KeyboardInterrupt):
            writer.finish("interrupted", footage.problems)
            raise
        writer.finish("failed", [*footage.problems, str(error)])
        if isinstance(error, OSError):
            raise InputError(
                f"cannot write to {out} ({error.strerror}): the frames so far are kept; "
                "make room, or choose another folder"
            ) from error
        raise
    return writer.finish("incomplete" if footage.problems else "complete", footage.problems)
