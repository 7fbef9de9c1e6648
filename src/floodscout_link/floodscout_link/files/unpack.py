"""Link recordings, drones' stores and pilots' tlogs to a folder of masks."""

import contextlib
import re
from dataclasses import dataclass, field
from pathlib import Path

from tqdm import tqdm

from floodscout_core.errors import InputError
from floodscout_link.files.mask_files import write_frame
from floodscout_link.files.pack import Label
from floodscout_link.files.recording import LABEL
from floodscout_link.files.sources import FileKind, PacketFile
from floodscout_link.protocol.auth import PacketAuth, read_auth
from floodscout_link.protocol.mask_frame import FrameHeader, ReceivedFrame
from floodscout_link.protocol.wire import REMEDIES, DroppedError, Fault
from floodscout_link.receiver.assembly import FrameParts
from floodscout_link.receiver.receiver import MaskId, Receiver

_MAX_NAME_BYTES = 251


@dataclass
class Unpacked:
    masks: int = 0
    exact: int = 0
    incomplete: int = 0
    problems: list[str] = field(default_factory=list)


def unpack(
    sources: list[Path], out: Path, *, key_file: str = "", overwrite: bool = False
) -> Unpacked:
    """Each mask gets the finest detail that any of the sources has."""
    auth, receiver, result = read_auth(key_file), Receiver(), Unpacked()
    labels: dict[MaskId, Label] = {}
    for path in sources:
        result.problems += _read(path, receiver, auth, labels)
    ids = sorted({*receiver.ids(), *labels})
    if not ids:
        raise InputError(
            f"{sources[0]} holds no masks: {'; '.join(result.problems) or 'it is empty'}"
        )
    paths = _paths(ids, receiver, labels, out)
    for path in [] if overwrite else paths:
        if path.exists():
            raise InputError(f"{path} exists: choose another folder, or add --overwrite")
    out.mkdir(parents=True, exist_ok=True)
    for mask_id, path in zip(tqdm(ids, "unpack", unit="mask", leave=False), paths, strict=True):
        frame = receiver.frame(mask_id) or _nothing_of(labels[mask_id])
        write_frame(path, frame)
        result.masks += 1
        result.exact += frame.is_exact
        result.incomplete += frame.received_share < 1
    return result


def _read(
    path: Path, receiver: Receiver, auth: PacketAuth, labels: dict[MaskId, Label]
) -> list[str]:
    """Returns what was wrong with it."""
    source, accepted = PacketFile(path), receiver.accepted
    receiver.dropped.clear()
    receiver.auth = PacketAuth() if source.kind is FileKind.STORE else auth
    for record in source:
        if record.kind != LABEL:
            receiver.accept(record.body)
            continue
        with contextlib.suppress(DroppedError):
            label = Label.from_bytes(record.body)
            labels[label.frame] = label
    problems = source.problems
    repeated = receiver.dropped.pop(Fault.REPEATED, 0)
    is_of_use = receiver.accepted > accepted or repeated
    for fault, count in receiver.dropped.most_common():
        if fault in REMEDIES and not is_of_use:
            raise InputError(f"{path}: {REMEDIES[fault]}")
        problems.append(f"{path}: dropped {count} {fault.value} packet(s)")
    return problems


def _paths(
    ids: list[MaskId], receiver: Receiver, labels: dict[MaskId, Label], out: Path
) -> list[Path]:
    """Under the name that it was packed with, or else by drone and time."""
    names: dict[str, None] = {}
    for mask_id in ids:
        name = labels[mask_id].name if mask_id in labels else ""
        is_plain = re.fullmatch(r"[^/\\\0]+", name) and Path(name).name == name
        is_short = len(name.encode(errors="replace")) <= _MAX_NAME_BYTES
        if not (is_plain and is_short) or name in names:
            (drone, run), header = mask_id.origin, receiver.header(mask_id)
            time_s = header.time_ms / 1000 if header else 0
            name = f"drone-{drone}_{time_s:014.3f}_{run:06x}_{mask_id.number:06d}"
        while name in names:
            name += "_"
        names[name] = None
    return [out / f"{name}.png" for name in names]


def _nothing_of(label: Label) -> ReceivedFrame:
    origin, number = label.frame
    header = FrameHeader(origin=origin, number=number, time_ms=0, size=label.size)
    return FrameParts(header).show(None, lambda _: None)
