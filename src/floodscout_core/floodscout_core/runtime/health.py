"""How a node is doing."""

import enum
from dataclasses import dataclass, field


class Level(enum.Enum):
    OK = enum.auto()
    WARN = enum.auto()
    ERROR = enum.auto()


@dataclass(frozen=True)
class Health:
    level: Level
    message: str
    values: dict[str, object] = field(default_factory=dict)

    def __str__(self) -> str:
        values = ", ".join(f"{name.replace('_', ' ')} {v}" for name, v in self.values.items())
        return f"{self.message} ({values})"
