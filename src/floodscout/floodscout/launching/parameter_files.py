"""ROS's parameter files, as far as a launch must know what they say."""

import re
from pathlib import Path
from typing import Any

import yaml

from floodscout_core.errors import InputError

_WILDCARDS = {"**": "(?:/[^/]+)*", "*": "/[^/]+"}


class ParameterFiles:
    def __init__(self, names: str, *, shipped: Path) -> None:
        """`names` has commas between. One that is not a file is looked for in `shipped`."""
        is_one = names.strip() and Path(names).expanduser().is_file()
        listed = [names] if is_one else [name.strip() for name in names.split(",") if name.strip()]
        self.paths = [_find(name, shipped) for name in listed]
        self._sections = [section for path in self.paths for section in _read(path)]

    def value(self, node: str, name: str) -> Any:
        """For the node with that full name. None if no file gives it."""
        found = [values.get(name) for key, values in self._sections if re.fullmatch(key, node)]
        return next((value for value in reversed(found) if value is not None), None)


def _find(name: str, shipped: Path) -> Path:
    """launch_ros only warns of a missing file, and the nodes would fly on their defaults."""
    for path in (Path(name).expanduser(), shipped / f"{name.lower().removesuffix('.yaml')}.yaml"):
        if path.is_file():
            return path.absolute()
    known = ", ".join(sorted(path.stem for path in shipped.glob("*.yaml")))
    raise InputError(f"params_file {name} does not exist: check the path, or give one of {known}")


def _read(path: Path) -> list[tuple[str, dict[str, Any]]]:
    try:
        sections = _sections(yaml.safe_load(path.read_text(encoding="utf-8-sig")), "")
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        cause = " ".join(str(error).split())
        raise InputError(f"{path} is not a parameter file ({cause}): see config/pi.yaml") from error
    return sections


def _sections(tree: Any, pattern: str) -> list[tuple[str, dict[str, Any]]]:
    """Each with a pattern for the names of its nodes."""
    if not isinstance(tree, dict):
        raise ValueError("each value needs a node's name and ros__parameters above it")
    found = []
    for key, branch in tree.items():
        if key == "ros__parameters" and pattern and isinstance(branch, dict):
            found.append((pattern, branch))
        else:
            words = filter(None, str(key).split("/"))
            deeper = "".join(_WILDCARDS.get(word) or f"/{re.escape(word)}" for word in words)
            found += _sections(branch, pattern + deeper)
    return found
