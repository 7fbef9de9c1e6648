"""One schema for ROS parameters, command options, validation and the reference page.

A schema is a frozen dataclass that derives from `Settings`, with fields made by `option`.
"""

import dataclasses
import re
from dataclasses import dataclass
from typing import Any

from floodscout_core.errors import InputError

Value = bool | int | float | str


@dataclass(frozen=True, kw_only=True)
class Option:
    default: Value
    description: str
    bounds: tuple[float, float] | None = None
    """Both ends are allowed."""
    choices: tuple[str, ...] = ()
    live: bool = False
    """Whether a node takes a new value while it is configured."""
    unquoted: bool = False
    """Text that may be given as a number, or by YAML's `off` as false."""

    @property
    def allowed(self) -> str:
        if self.bounds:
            return "from {:.10g} to {:.10g}".format(*self.bounds)
        if self.choices:
            return f"one of {', '.join(self.choices)}"
        return "true or false" if isinstance(self.default, bool) else "text"

    def check(self, name: str, value: Any) -> None:
        kind: Any = type(self.default)
        is_of_kind = isinstance(value, (int, float) if kind is float else kind)
        is_flag = isinstance(value, bool)
        if (
            not is_of_kind
            or is_flag != (kind is bool)
            or (self.choices and value not in self.choices)
            or (self.bounds and not self.bounds[0] <= value <= self.bounds[1])
        ):
            whole = "a whole number " if kind is int else ""
            raise InputError(f"{name} must be {whole}{self.allowed}, not {value!r}")


def option(default: Value, description: str, **limits: Any) -> Any:
    """A field of a schema. `limits` are the other fields of `Option`."""
    spec = Option(default=default, description=description, **limits)
    return dataclasses.field(default=default, metadata={"option": spec})


def read_number(name: str, text: str) -> float | None:
    """For an option that is text, so that it can be left empty."""
    if text and not re.fullmatch(r"[-+]?[0-9]{1,6}(\.[0-9]+)?", text.strip()):
        raise InputError(f"{name} is {text!r}: give a plain number, as 12.5")
    return float(text) if text else None


@dataclass(frozen=True, kw_only=True)
class Settings:
    """An instance always holds valid values."""

    def __post_init__(self) -> None:
        for name, spec in self.options().items():
            if spec.unquoted and type(value := getattr(self, name)) in (int, float):
                object.__setattr__(self, name, str(value))
            spec.check(name, getattr(self, name))

    def live_values(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name, spec in self.options().items() if spec.live}

    @classmethod
    def options(cls) -> dict[str, Option]:
        return {field.name: field.metadata["option"] for field in dataclasses.fields(cls)}


@dataclass(frozen=True, kw_only=True)
class NodeSettings(Settings):
    """What every node has."""

    autostart: bool = option(True, "Configure and activate at start, with no lifecycle manager.")
