"""ROS's parameter files, merged for each node.

ROS applies sections in the order in which their keys first appear in any file. So left to it, a
wildcard in one file can overrule a later file, or a launch argument.
"""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from floodscout_core.errors import InputError
from floodscout_core.schema import Value

_WILDCARDS = {"**": "(?:/[^/]+)*", "*": "/[^/]+"}

# Values stay as they were written, since ROS does not read numbers as PyYAML does.
_Section = tuple[str, dict[str, yaml.Node]]
"""A pattern for the names of its nodes, and its values."""


class ParameterFiles:
    def __init__(self, names: str, *, shipped: Path) -> None:
        """`names` has commas between. One that is not a file is looked for in `shipped`."""
        is_one = names.strip() and Path(names).expanduser().is_file()
        listed = [names] if is_one else [name.strip() for name in names.split(",") if name.strip()]
        self._sections = [section for name in listed for section in _read(_find(name, shipped))]

    def text(self, node: str, name: str) -> str | None:
        """For the node with that full name. None if no file gives it."""
        return str(found.value) if (found := self._values(node).get(name)) else None

    def merged(self, node: str, overrides: Mapping[str, Value]) -> str:
        """One file for that node."""
        values = self._values(node) | {name: _node(value) for name, value in overrides.items()}
        return str(yaml.serialize(_node({node: {"ros__parameters": values}}), allow_unicode=True))

    def _values(self, node: str) -> dict[str, yaml.Node]:
        sections = (values for pattern, values in self._sections if re.fullmatch(pattern, node))
        return {name: value for values in sections for name, value in values.items()}


def _node(value: Any) -> yaml.Node:
    if isinstance(value, yaml.ScalarNode):  # a copy, or one used twice would be an alias
        return yaml.ScalarNode(value.tag, value.value, style=value.style)
    if isinstance(value, yaml.Node):
        return value
    if isinstance(value, dict):
        pairs = [(_node(key), _node(each)) for key, each in value.items()]
        return yaml.MappingNode("tag:yaml.org,2002:map", pairs)
    if isinstance(value, str):
        return yaml.ScalarNode("tag:yaml.org,2002:str", value, style='"')
    return yaml.representer.SafeRepresenter().represent_data(value)


def _find(name: str, shipped: Path) -> Path:
    for path in (Path(name).expanduser(), shipped / f"{name.lower().removesuffix('.yaml')}.yaml"):
        if path.is_file():
            return path
    known = ", ".join(sorted(path.stem for path in shipped.glob("*.yaml")))
    raise InputError(f"params_file {name} does not exist: check the path, or give one of {known}")


def _read(path: Path) -> list[_Section]:
    try:
        return _sections(yaml.compose(path.read_text(encoding="utf-8-sig")), "")
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        cause = " ".join(str(error).split())
        raise InputError(f"{path} is not a parameter file ({cause}): see config/pi.yaml") from error


def _sections(tree: Any, pattern: str) -> list[_Section]:
    if not isinstance(tree, yaml.MappingNode):
        raise ValueError("each value needs a node's name and ros__parameters above it")
    found: list[_Section] = []
    for key, branch in tree.value:
        if key.value == "ros__parameters" and pattern and isinstance(branch, yaml.MappingNode):
            found.append((pattern, {str(name.value): value for name, value in branch.value}))
        else:
            words = filter(None, str(key.value).split("/"))
            deeper = "".join(_WILDCARDS.get(word) or f"/{re.escape(word)}" for word in words)
            found += _sections(branch, pattern + deeper)
    return found
