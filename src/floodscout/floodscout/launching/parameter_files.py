"""ROS's parameter files, merged for each node.

ROS applies sections in the order in which their keys first appear in any file. So left to it, a
wildcard in one file can overrule a later file, or a launch argument.
"""

import difflib
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from floodscout.launching.nodes import NODES
from floodscout_core.errors import InputError
from floodscout_core.runtime.schema import Value

_WILDCARDS = {"**": "(?:/[^/]+)*", "*": "/[^/]+"}
_ALIKE, _NEARLY_SAME = 0.8, 0.92


class _Section(NamedTuple):
    words: tuple[str, ...]
    """The parts of its nodes' full name, with any wildcards."""
    values: dict[str, yaml.Node]
    """As they were written, since ROS does not read numbers as PyYAML does."""

    def is_for(self, node: str) -> bool:
        pattern = "".join(_WILDCARDS.get(word) or f"/{re.escape(word)}" for word in self.words)
        return bool(re.fullmatch(pattern, node))


class ParameterFiles:
    def __init__(self, names: str, *, shipped: Path) -> None:
        """`names` has commas between. One that is not a file is looked for in `shipped`."""
        is_one = names.strip() and Path(names).expanduser().is_file()
        listed = [names] if is_one else [name.strip() for name in names.split(",") if name.strip()]
        self._sections = [section for name in listed for section in _read(_find(name, shipped))]

    def check(self, launched: Mapping[str, Collection[str]]) -> None:
        """Raise InputError for a value that is meant for one of our nodes, and would not reach it.

        `launched` has the nodes' full names, each with the parameters that the launch sets.
        """
        absent = NODES.keys() - {node.rpartition("/")[2] for node in launched}
        for section in self._sections:
            _check_names(section, is_shared=section.words[-1] in absent)
            for node, overridden in launched.items():
                lost = section.values.keys() - self._values(node).keys() - set(overridden)
                if lost and section.words == (name := node.rpartition("/")[2],):
                    raise InputError(
                        f"params_file sets {min(lost)} for /{name}, and the node is {node}: "
                        f"write /**/{name} for any namespace"
                    )

    def text(self, node: str, name: str) -> str | None:
        """For the node with that full name. None if no file gives it."""
        return str(found.value) if (found := self._values(node).get(name)) else None

    def merged(self, node: str, overrides: Mapping[str, Value]) -> str:
        """One file for that node."""
        values = self._values(node) | {name: _node(value) for name, value in overrides.items()}
        return str(yaml.serialize(_node({node: {"ros__parameters": values}}), allow_unicode=True))

    def _values(self, node: str) -> dict[str, yaml.Node]:
        sections = (section.values for section in self._sections if section.is_for(node))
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
        return _sections(yaml.compose(path.read_text(encoding="utf-8-sig")), ())
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        cause = " ".join(str(error).split())
        raise InputError(f"{path} is not a parameter file ({cause}): see config/pi.yaml") from error


def _sections(tree: Any, words: tuple[str, ...]) -> list[_Section]:
    if not isinstance(tree, yaml.MappingNode):
        raise ValueError("each value needs a node's name and ros__parameters above it")
    found: list[_Section] = []
    for key, branch in tree.value:
        if key.value == "ros__parameters" and words and isinstance(branch, yaml.MappingNode):
            found.append(_Section(words, {str(name.value): value for name, value in branch.value}))
        else:
            found += _sections(branch, (*words, *filter(None, str(key.value).split("/"))))
    return found


def _check_names(section: _Section, *, is_shared: bool) -> None:
    """A file may hold other programs' nodes and ROS's own parameters, so only slips are refused.

    The node's name `is_shared` if ours is not launched, as `camera` may then be a driver's.
    """
    node = section.words[-1]
    ours = {name for kind in NODES.values() for name in kind.schema.options()}
    if node not in NODES and node not in _WILDCARDS:
        for meant in difflib.get_close_matches(node, NODES, n=1, cutoff=_ALIKE):
            if section.values.keys() <= NODES[meant].schema.options().keys():
                raise InputError(f"params_file names the node {node}: write {meant}")
        return
    known = set(NODES[node].schema.options()) if node in NODES else ours
    for name in sorted(section.values.keys() - known):
        if name in ours and not is_shared:
            takers = (each for each, kind in NODES.items() if name in kind.schema.options())
            raise InputError(
                f"params_file gives {name} to {node}: give it to {' or '.join(takers)}"
            )
        cutoff = _ALIKE if node in NODES else _NEARLY_SAME
        for meant in difflib.get_close_matches(name, known, n=1, cutoff=cutoff):
            raise InputError(f"params_file has the parameter {name}: write {meant}")
