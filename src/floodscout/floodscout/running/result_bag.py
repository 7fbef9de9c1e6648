"""A run's results as the messages that the nodes would have published."""

from pathlib import Path

from floodscout_core.images.frame import Frame, size_of
from floodscout_core.masks.classes import ClassTable
from floodscout_core.masks.task_mask import TaskMask
from floodscout_core.messages import to_msg, topics
from floodscout_io.recordings.bags.writer import BagWriter
from floodscout_io.recordings.stream import FRAME_ID, VIDEO_START_NS
from ttr_segmentation.segmenter import Result


class ResultBag:
    """Headers are a bag's own, or as `floodscout convert` makes them. Photos are 1 s apart."""

    def __init__(self, folder: Path, classes: ClassTable) -> None:
        self._writer, self._classes, self._frames = BagWriter(folder), classes, 0

    def add(self, frame: Frame, result: Result, kept: TaskMask | None) -> None:
        """One frame's motion, mask and task mask. The class table goes before the first."""
        time_s = self._frames if frame.time_s is None else frame.time_s
        time_ns = max(frame.stamp_ns or VIDEO_START_NS + round(time_s * 1e9), 0)
        header = to_msg.header_fields(time_ns, frame.frame_id if frame.stamp_ns else FRAME_ID)
        write = self._writer.write
        if not self._frames:
            write(topics.CLASSES, time_ns, to_msg.class_table_fields(self._classes))
        if result.motion is not None:
            motion = to_msg.motion_fields(
                header, result.motion, result.reset_count, unvalidated=result.unvalidated
            )
            write(topics.MOTION, time_ns, motion)
        write(topics.MASK, time_ns, to_msg.image_fields(result.mask, header))
        if kept:
            write(
                topics.TASK_MASK,
                time_ns,
                to_msg.task_mask_fields(kept, header, size_of(result.mask)),
            )
        self._frames += 1

    def close(self) -> None:
        self._writer.close()
