"""What many frames share: their class table, their task and their camera."""

import json
import zlib
from dataclasses import asdict, dataclass
from functools import cached_property, lru_cache
from typing import Any

from floodscout_core.errors import MALFORMED, InputError
from floodscout_core.geometry.camera import Camera
from floodscout_core.masks.classes import ClassTable, role_of_known_name
from floodscout_core.masks.posed_mask import PosedMask
from floodscout_core.masks.task_mask import Task
from floodscout_link.protocol.wire import DroppedError

MAX_CODE_BYTES, MAX_TEXT_BYTES = 8192, 65536

# Deflate's preset dictionary. It is part of the wire format, and so is not built from the tables.
_USUAL = (
    b'"camera":{"width":1280,"height":720,"focal_px":[],"centre_px":[],"distortion_model":'
    b'"plumb_bob","distortion":[0.0,0.0,0.0,0.0,0.0]},"task":{"name":"","preserves":[]}}'
    b'{"classes":[{"name":"background","color_rgb":[0,0,0],"is_water":false},'
    b'{"name":"flooded building","color_rgb":[213,94,0],"is_water":false},'
    b'{"name":"dry building","color_rgb":[204,121,167],"is_water":false},'
    b'{"name":"flooded road","color_rgb":[120,60,230],"is_water":true},'
    b'{"name":"dry road","color_rgb":[150,150,150],"is_water":false},'
    b'{"name":"water","color_rgb":[0,114,255],"is_water":true},'
    b'{"name":"tree","color_rgb":[0,110,70],"is_water":false},'
    b'{"name":"vehicle","color_rgb":[240,228,66],"is_water":false},'
    b'{"name":"pool","color_rgb":[86,220,233],"is_water":false},'
    b'{"name":"grass","color_rgb":[140,200,100],"is_water":false}]}'
)


@dataclass(frozen=True, kw_only=True)
class StreamMetadata:
    classes: ClassTable | None = None
    task: Task | None = None
    camera: Camera | None = None
    unvalidated: bool = False
    """The camera's frames are mono or thermal, on which no model was scored."""

    @classmethod
    def of(cls, posed: PosedMask) -> "StreamMetadata | None":
        """What is sent with a mask, or None for nothing. Raises InputError if it is too large."""
        metadata = cls(
            classes=posed.classes,
            task=posed.task_if_resent(),
            camera=posed.camera,
            unvalidated=posed.unvalidated,
        )
        return None if metadata == cls() else _checked(metadata)

    def to_dict(self) -> dict[str, Any]:
        """For JSON, without the parts that it lacks."""
        parts = {
            "classes": self.classes and self.classes.to_list(),
            "task": self.task
            and {k: v for k, v in asdict(self.task).items() if v not in (False, "") or k == "name"},
            "camera": self.camera and asdict(self.camera),
            "unvalidated": self.unvalidated,
        }
        return {name: part for name, part in parts.items() if part}

    @classmethod
    def from_dict(cls, parts: Any) -> "StreamMetadata":
        """Keys that it does not know are left alone. Raises one of MALFORMED."""
        classes = task = camera = None
        if "classes" in parts:
            classes = ClassTable.from_list(parts["classes"])
        if "task" in parts:
            facts = dict(parts["task"])
            task = Task(
                name=str(facts["name"]),
                preserves=tuple(bytes(list(facts["preserves"]))),
                saw_all=facts.get("saw_all") is True,
                weights=str(facts.get("weights", "")),
            )
        if "camera" in parts:
            lens = parts["camera"]
            (fx, fy), (cx, cy) = map(float, lens["focal_px"]), map(float, lens["centre_px"])
            camera = Camera(
                width=int(lens["width"]),
                height=int(lens["height"]),
                focal_px=(fx, fy),
                centre_px=(cx, cy),
                distortion_model=str(lens["distortion_model"]),
                distortion=tuple(map(float, lens["distortion"])),
            )
        unvalidated = "unvalidated" in parts and bool(parts["unvalidated"])
        return cls(classes=classes, task=task, camera=camera, unvalidated=unvalidated)

    @cached_property
    def code(self) -> bytes:
        """As it is sent: deflated JSON."""
        deflater = zlib.compressobj(9, wbits=-15, zdict=_USUAL)
        return deflater.compress(self._text) + deflater.flush()

    @cached_property
    def _text(self) -> bytes:
        """As it will be read, so that a copy from the store has the same bytes: 800.0, not 800.

        A role that the reader gives anyway is left out. That saves a packet, and a metadata
        that was stored without roles is sent again as the bytes that the ground has part of.
        """
        parts = self.from_dict(self.to_dict()).to_dict()
        for entry in parts.get("classes", ()):
            if entry["role"] == role_of_known_name(entry["name"], is_water=entry["is_water"]).value:
                del entry["role"]
        return json.dumps(parts, separators=(",", ":")).encode()

    def checked(self) -> "StreamMetadata":
        """Itself, unless it is too large to send."""
        if len(self.code) > MAX_CODE_BYTES or len(self._text) > MAX_TEXT_BYTES:
            raise InputError(
                f"the class table, task and camera must deflate to {MAX_CODE_BYTES} bytes, from "
                f"at most {MAX_TEXT_BYTES}: shorten their names"
            )
        return self

    @classmethod
    def from_code(cls, code: bytes) -> "StreamMetadata":
        """Raises DroppedError if it is damaged."""
        try:
            text = zlib.decompressobj(wbits=-15, zdict=_USUAL).decompress(code, MAX_TEXT_BYTES)
            return cls.from_dict(json.loads(text))
        except (zlib.error, *MALFORMED) as error:
            raise DroppedError from error


# A stream repeats its metadata with each mask, and the copy kept here is deflated already.
_checked = lru_cache(8)(StreamMetadata.checked)
