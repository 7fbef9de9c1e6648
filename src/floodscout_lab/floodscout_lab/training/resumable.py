"""What every training run has: a schedule, a checkpoint each minute, and a count of its cost."""

import abc
import json
import math
import time
from dataclasses import asdict
from pathlib import Path

import safetensors
import safetensors.torch
import torch
from torch import Tensor, nn
from tqdm import tqdm

from floodscout_core.errors import InputError
from floodscout_core.runtime.schema import Settings
from floodscout_core.storage.files import write_whole

CHECKPOINT_EVERY_S = 60.0
_MAX_GRADIENT = 5.0


def schedule(step: int, steps: int) -> float:
    """A short warm-up, then a quarter of a cosine."""
    return min(1.0, (step + 1) / min(100, steps / 10)) * math.cos(math.pi / 2 * step / steps)


class ResumableTraining(abc.ABC):
    """Trains into a folder. Subclasses fill in `modules` and `optimizer`, and then `resume`."""

    modules: dict[str, nn.Module]
    optimizer: torch.optim.Optimizer
    data_checksum = 0
    """Of the labels, so that a run is not carried on with others."""
    file_checksum = 0
    """Of the labels as their files have them, which a checkpoint of format 1 may hold instead."""
    is_leader = True
    """Of several processes, only the first writes."""

    def __init__(self, weights_path: Path, recipe: Settings, *, total_steps: int) -> None:
        self.weights_path, self.step = weights_path, 0
        self._settings, self._total_steps, self._processor_s = recipe, total_steps, 0.0
        self._checkpoint_path = weights_path.with_name("checkpoint.safetensors")
        self.is_resuming = self._checkpoint_path.exists()
        if weights_path.exists() and not self.is_resuming:
            raise InputError(f"{weights_path} exists already: train into another folder")

    @abc.abstractmethod
    def learn(self) -> float:
        """Take the step numbered `step`, and return its loss."""

    @abc.abstractmethod
    def export(self, facts: dict[str, object]) -> None:
        """Write usable weights to `weights_path`."""

    @property
    def is_finished(self) -> bool:
        return self.step >= self._total_steps

    def run(self) -> None:
        """Take the steps that are left, saving each minute and at the end."""
        saved_at = time.monotonic()
        quiet = not self.is_leader
        with tqdm(desc="train", total=self._total_steps, initial=self.step, disable=quiet) as bar:
            while not self.is_finished:
                bar.set_postfix(loss=f"{self.advance():.3f}", refresh=False)
                bar.update()
                if time.monotonic() - saved_at > CHECKPOINT_EVERY_S:
                    self.save()
                    saved_at = time.monotonic()
        self.save()

    def advance(self) -> float:
        """Take one step, and return its loss."""
        started_s = time.process_time()
        loss = self.learn()
        self.step += 1
        self._processor_s += time.process_time() - started_s
        return loss

    def descend(self, loss: Tensor) -> float:
        """One clipped optimizer step. Raises InputError if the loss is not finite."""
        if not loss.isfinite():
            raise InputError(f"training diverged at step {self.step}: lower the learning rate")
        self.optimizer.zero_grad()
        loss.backward()
        parameters = [each for group in self.optimizer.param_groups for each in group["params"]]
        torch.nn.utils.clip_grad_norm_(parameters, _MAX_GRADIENT)
        self.optimizer.step()
        return loss.item()

    def save(self) -> None:
        """Write the checkpoint and the weights, in the first process alone."""
        if not self.is_leader:
            return
        parts = {name: module.state_dict() for name, module in self.modules.items()}
        parts |= {str(key): state for key, state in self.optimizer.state_dict()["state"].items()}
        tensors = {
            f"{part}/{name}": tensor.cpu().clone(memory_format=torch.contiguous_format)
            for part, state in parts.items()
            for name, tensor in state.items()
        }
        metadata = {
            "format_version": "2",
            "step": str(self.step),
            "data": str(self.data_checksum),
            "processor_s": str(self._processor_s),
            "recipe": json.dumps(asdict(self._settings)),
        }
        self.weights_path.parent.mkdir(parents=True, exist_ok=True)
        write_whole(self._checkpoint_path, safetensors.torch.save(tensors, metadata))
        spent = {"steps_done": self.step, "processor_s": round(self._processor_s)}
        self.export(asdict(self._settings) | spent)

    def resume(self) -> None:
        """Carry on from the folder's checkpoint, if it has one."""
        path = self._checkpoint_path
        path.parent.mkdir(parents=True, exist_ok=True)
        if not self.is_resuming:
            return
        try:
            with safetensors.safe_open(path, "pt") as file:
                metadata = file.metadata() or {}
            earlier, self.step = json.loads(metadata["recipe"]), int(metadata["step"])
            self._processor_s = float(metadata.get("processor_s", 0))
        except (safetensors.SafetensorError, KeyError, ValueError) as error:
            raise InputError(f"{path} is not a checkpoint: train into another folder") from error
        for name, spec in self._settings.options().items():
            was, now = earlier.get(name, spec.default), getattr(self._settings, name)
            if was != now:
                raise InputError(
                    f"{path} was started with {name} {was}, not {now}: "
                    "give the same options to resume it, or train into another folder"
                )
        checksums = [str(self.data_checksum)]
        if metadata.get("format_version") == "1":
            checksums.append(str(self.file_checksum))
        if metadata.get("data", checksums[0]) not in checksums:
            raise InputError(f"{path} was started on other masks: train into another folder")
        parts: dict[str, dict[str, Tensor]] = {}
        for key, tensor in safetensors.torch.load_file(path).items():
            part, name = key.split("/", 1)
            parts.setdefault(part, {})[name] = tensor
        try:
            for name, module in self.modules.items():
                module.load_state_dict(parts.pop(name, {}))
        except RuntimeError as error:
            raise InputError(f"{path} is of another network: train into another folder") from error
        state = self.optimizer.state_dict()
        state["state"] = {int(key): moments for key, moments in parts.items()}
        self.optimizer.load_state_dict(state)
        # Files hold contiguous tensors, and the fused optimizer needs its parameters' layout.
        for parameter, moments in self.optimizer.state.items():
            for name in ("exp_avg", "exp_avg_sq"):
                moments[name] = torch.empty_like(parameter).copy_(moments[name])
