"""Class filters in YAML."""

import re
from collections import Counter
from pathlib import Path

import yaml

from floodscout_core.errors import InputError
from floodscout_core.images.frame import MAX_SIDE_PX
from floodscout_core.masks.classes import Role
from floodscout_core.storage.table_file import heading
from semantic_extractor.tasks.filters import ClassFilter, Members
from semantic_extractor.tasks.limits import check_task_name

MAX_FILE_BYTES = 64 * 1024
_KEYS = ("name", "keep", "merge", "roles", "max_side")
_LEAST_SIDE = 16


def read_class_filter(path: Path) -> ClassFilter:
    """It is read as nodes of text, so that no key is silently repeated, and `no` stays a word."""
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path} is over {MAX_FILE_BYTES // 1024} kB: give a task file in YAML")
    try:
        return _class_filter(yaml.compose(path.read_bytes(), yaml.SafeLoader), path.stem)
    except yaml.reader.ReaderError as error:
        raise InputError(f"{path} is not text ({error.reason}): save it as UTF-8") from error
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(
            f"{path}, line {line} is not YAML ({error.problem}): use plain spaces, and start a "
            "remark with #"
        ) from error
    except RecursionError as error:
        raise InputError(f"{path} is nested too deeply: give lists of class names") from error
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except (OverflowError, ValueError) as error:
        raise InputError(f"{path} has a backslash code that is no letter: take it out") from error


def _class_filter(root: yaml.Node | None, stem: str) -> ClassFilter:
    known, parts = {heading(key): key for key in _KEYS}, {}
    for key, value in _mapping(root, "a task", f"give the keys {', '.join(_KEYS)}").items():
        if heading(key) not in known:
            raise InputError(f"the key {key!r} is not known: use {', '.join(_KEYS)}")
        if value.value:
            parts[known[heading(key)]] = value
    name = _text(parts["name"], "name") if "name" in parts else stem
    check_task_name(name)
    keep = _names(parts["keep"], "keep") if "keep" in parts else ()
    groups = _mapping(parts["merge"], "merge", "give `name: [classes]`") if "merge" in parts else {}
    merge = {group: _names(members, group) for group, members in groups.items()}
    listed = Counter(heading(each) for names in (keep, *merge.values()) for each in names)
    if not listed:
        raise InputError("it keeps nothing: list classes under keep or merge")
    for names in (keep, *merge.values()):
        for each in names:
            if listed[heading(each)] > 1:
                raise InputError(f"the class {each!r} is listed twice: give it one place")
    roles = _mapping(parts["roles"], "roles", "give `class: role`") if "roles" in parts else {}
    return ClassFilter(
        name=name,
        keep=None if list(map(heading, keep)) == ["all"] else _members(keep),
        merge={group: _members(names) for group, names in merge.items()},
        roles={each: _role(_text(node, f"the role of {each}")) for each, node in roles.items()},
        max_side=_side(_text(parts["max_side"], "max_side"))
        if "max_side" in parts
        else MAX_SIDE_PX,
    )


def _mapping(node: yaml.Node | None, what: str, remedy: str) -> dict[str, yaml.Node]:
    if not isinstance(node, yaml.MappingNode):
        raise InputError(f"{what} must be lines of `key: value`: {remedy}")
    entries: dict[str, tuple[str, yaml.Node]] = {}
    for key_node, value in node.value:
        key = _text(key_node, f"a key of {what}")
        if heading(key) in entries:
            raise InputError(f"line {key_node.start_mark.line + 1} repeats {key!r}: keep one")
        entries[heading(key)] = key, value
    return dict(entries.values())


def _text(node: yaml.Node, what: str) -> str:
    if not (isinstance(node, yaml.ScalarNode) and heading(node.value)):
        raise InputError(f"line {node.start_mark.line + 1}: {what} must be plain text")
    return " ".join(node.value.split())


def _names(node: yaml.Node, what: str) -> tuple[str, ...]:
    """From a list, or from names between commas or semicolons."""
    items = node.value if isinstance(node, yaml.SequenceNode) else [node]
    texts = [_text(item, f"each class of {what}") for item in items if item.value]
    names = tuple(
        name.strip() for text in texts for name in re.split("[,;]", text) if heading(name)
    )
    if not names:
        raise InputError(f"line {node.start_mark.line + 1}: {what} lists no class: add some")
    return names


def _members(names: tuple[str, ...]) -> Members:
    """`role water` stands for the classes with that role."""
    found = ((name, re.fullmatch(r"(?i)role[ =]+(.+)", name)) for name in names)
    return tuple(_role(role[1]) if role else name for name, role in found)


def _role(text: str) -> Role:
    try:
        return Role.parse(text)
    except ValueError as error:
        raise InputError(f"{error}: correct it") from error


def _side(text: str) -> int:
    number = re.fullmatch(r"(?i)(\d{1,5})([.,]0{1,2})? ?(px|pixels)?", text)
    if not (number and _LEAST_SIDE <= int(number[1]) <= MAX_SIDE_PX):
        raise InputError(
            f"max_side is {text[:20]!r}: give a whole number from {_LEAST_SIDE} to {MAX_SIDE_PX}"
        )
    return int(number[1])
