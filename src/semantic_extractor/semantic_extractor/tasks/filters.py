"""What every task's filter does, and the plain filter that goes by class."""

import abc
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import cv2
import numpy as np
from numpy.typing import NDArray

from floodscout_core.errors import InputError
from floodscout_core.images.frame import MAX_SIDE_PX, Mask
from floodscout_core.masks.checks import check_ids
from floodscout_core.masks.classes import DRY_ROLES, UNKNOWN, ClassTable, Role, find_class
from floodscout_core.masks.coarsen import downscale
from floodscout_core.masks.gaps import has_unknown
from floodscout_core.masks.task_mask import Task, TaskMask


def class_ids(task: str, classes: ClassTable, names: Sequence[str]) -> list[int]:
    """Raises InputError, naming the `task`, if the table lacks one of the names."""
    ids = []
    for name in names:
        if (index := find_class(classes, name)) is None:
            raise InputError(
                f"the task {task} needs the class {name!r}, and the mask has "
                f"{', '.join(classes.names)}: use a task that names those, or the task none"
            )
        ids.append(index)
    return ids


class Filter(abc.ABC):
    name: str
    max_side: int
    weights = ""

    @abc.abstractmethod
    def check(self, classes: ClassTable) -> None:
        """Refuse a class table that does not match the task's."""

    @abc.abstractmethod
    def select(self, cells: Mask, classes: ClassTable) -> tuple[Mask, ClassTable, tuple[int, ...]]:
        """What is kept of a downscaled mask, its class table, and the ids that are preserved."""

    def apply(self, mask: Mask, classes: ClassTable) -> TaskMask:
        """Dropped pixels are 255. The same mask always gives the same result."""
        self.check(classes)
        check_ids(mask, classes)
        cells = downscale(mask, classes, self.max_side)
        kept, table, preserves = self.select(cells, classes)
        saw_all = not has_unknown(mask, classes)
        task = Task(name=self.name, preserves=preserves, saw_all=saw_all, weights=self.weights)
        return TaskMask(mask=kept, classes=table, task=task)


Members = tuple[str | Role, ...]
"""Classes by name, and by role those that the task names nowhere."""


@dataclass(kw_only=True)
class ClassFilter(Filter):
    """Keeps classes under their own ids, and merges groups under their first members'."""

    name: str
    keep: Members | None = None
    """None keeps every class that is in no group."""
    merge: dict[str, Members] = field(default_factory=dict)
    roles: dict[str, Role] = field(default_factory=dict)
    """By the names of classes, in place of the roles that their table gives them."""
    max_side: int = MAX_SIDE_PX

    def check(self, classes: ClassTable) -> None:
        self._plan(self._with_roles(classes))

    def apply(self, mask: Mask, classes: ClassTable) -> TaskMask:
        return super().apply(mask, self._with_roles(classes))

    def select(self, cells: Mask, classes: ClassTable) -> tuple[Mask, ClassTable, tuple[int, ...]]:
        targets, table = self._plan(classes)
        preserves = sorted(set(targets[: len(classes)].tolist()) - {UNKNOWN})
        return cv2.LUT(cells, targets), table, tuple(preserves)

    def _with_roles(self, classes: ClassTable) -> ClassTable:
        entries = list(classes.classes)
        ids = class_ids(self.name, classes, list(self.roles))
        for index, role in zip(ids, self.roles.values(), strict=True):
            if entries[index].is_water and role is not Role.WATER:
                raise InputError(
                    f"the task {self.name} gives the water class {entries[index].name!r} the role "
                    f"{role.value}: leave it out of roles"
                )
            entries[index] = replace(entries[index], role=role)
        return ClassTable(tuple(entries))

    def _ids(self, classes: ClassTable, members: Members) -> list[int]:
        """A list with a role in it serves any table, so the classes that it names may be absent."""
        names = [each for each in members if isinstance(each, str)]
        roles = [each for each in members if isinstance(each, Role)]
        if not roles:
            return class_ids(self.name, classes, names)
        listed = (each for some in (self.keep or (), *self.merge.values()) for each in some)
        named = {find_class(classes, each) for each in listed if isinstance(each, str)}
        ids = [index for name in names if (index := find_class(classes, name)) is not None]
        return ids + [index for role in roles for index in classes.ids(role) if index not in named]

    def _plan(self, classes: ClassTable) -> tuple[NDArray[np.uint8], ClassTable]:
        targets, entries = np.full(256, UNKNOWN, np.uint8), list(classes.classes)
        kept = range(len(classes)) if self.keep is None else self._ids(classes, self.keep)
        targets[kept] = kept
        for name, members in self.merge.items():
            if not (ids := self._ids(classes, members)):
                continue
            if len({entries[index].is_water for index in ids}) > 1:
                raise InputError(
                    f"the task {self.name} merges water with land in {name!r}: give each a group, "
                    "or leave them out so that they show as unknown"
                )
            if find_class(classes, name) not in (None, *ids):
                raise InputError(
                    f"the task {self.name} names a group {name!r}, as a class outside it is named: "
                    "give the group another name"
                )
            first = find_class(classes, name)
            first = ids[0] if first is None else first
            role = _merged_role({entries[index].role for index in ids})
            targets[ids], entries[first] = first, replace(entries[first], name=name, role=role)
        if (targets == UNKNOWN).all():
            raise InputError(
                f"the task {self.name} keeps none of {', '.join(classes.names)}: give the classes "
                "roles, or use the task none"
            )
        return targets, ClassTable(tuple(entries))


def _merged_role(roles: set[Role]) -> Role:
    """A group claims no more than each of its members does, whatever it is named."""
    if len(roles) == 1:
        return next(iter(roles))
    if roles <= set(DRY_ROLES):
        return Role.OPEN_DRY_GROUND
    return Role.COVER if Role.COVER in roles else Role.NONE
