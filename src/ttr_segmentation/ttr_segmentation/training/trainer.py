"""The training loop: seeded, and resumable to the same weights."""

import copy
import json
import math
import time
from dataclasses import asdict
from pathlib import Path

import safetensors
import safetensors.torch
import torch
from tqdm import tqdm

from floodscout_core.classes import FLOODNET
from floodscout_core.errors import InputError
from floodscout_core.files import write_whole
from ttr_segmentation.engine.convert import convert
from ttr_segmentation.hardware import choose_device
from ttr_segmentation.network import OUTPUT_STRIDE, Model, Network
from ttr_segmentation.training.loss import segmentation_loss
from ttr_segmentation.training.recipe import Recipe
from ttr_segmentation.training.sampler import Sampler
from ttr_segmentation.weights import save_model
from ttr_segmentation.working_image import normalise

CHECKPOINT_EVERY_S = 60.0
_ENCODER_RATE_SHARE = 0.35
_SETTLING_RATE_SHARE = 0.15
_AVERAGE_DECAY = 0.997


def _schedule(step: int, steps: int) -> float:
    """A short warm-up, then a quarter of a cosine."""
    return min(1.0, (step + 1) / min(100, steps / 10)) * math.cos(math.pi / 2 * step / steps)


class Trainer:
    """Trains into a folder, and carries on from the checkpoint that it finds there."""

    def __init__(self, data: Path, out: Path, recipe: Recipe) -> None:
        self.recipe, self.step = recipe, 0
        self.weights_path = out / "model.safetensors"
        self._checkpoint_path = out / "checkpoint.safetensors"
        resuming = self._checkpoint_path.exists()
        if self.weights_path.exists() and not resuming:
            raise InputError(f"{self.weights_path} exists already: train into another folder")
        self._device = choose_device()
        torch.manual_seed(recipe.seed)
        network = Network(
            recipe.encoder, len(FLOODNET), pretrained=recipe.pretrained and not resuming
        )
        convert(network)  # refuses now, and not after hours, an encoder that could not be run
        network.to(self._device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._network, self._average = network.train(), copy.deepcopy(network).eval()
        decoder = [p for name, p in network.named_parameters() if not name.startswith("encoder.")]
        self._optimizer = torch.optim.AdamW(
            [{"params": list(network.encoder.parameters())}, {"params": decoder}],
            weight_decay=0.02,
            fused=True,
        )
        if resuming:
            self._resume()
        self._sampler = Sampler(
            data, working_pixels=recipe.working_pixels, crop_px=recipe.crop_px, seed=recipe.seed
        )
        out.mkdir(parents=True, exist_ok=True)

    def run(self) -> None:
        saved_at = time.monotonic()
        total = self.recipe.steps + self.recipe.settling_steps
        with tqdm(desc="train", total=total, initial=self.step, unit="step") as bar:
            while self.step < total:
                bar.set_postfix(loss=f"{self.advance():.3f}", refresh=False)
                bar.update()
                if time.monotonic() - saved_at > CHECKPOINT_EVERY_S:
                    self.save()
                    saved_at = time.monotonic()
        self.save()

    def advance(self) -> float:
        """Take one step, and return its loss."""
        recipe = self.recipe
        # A batch of eight has noisy statistics. Settling fits the network to those it will run on.
        settling = self.step >= recipe.steps
        self._network.train(not settling)
        if settling:
            rate = _SETTLING_RATE_SHARE * _schedule(self.step - recipe.steps, recipe.settling_steps)
        else:
            rate = _schedule(self.step, recipe.steps)
        rate *= recipe.learning_rate
        encoder_group, decoder_group = self._optimizer.param_groups
        encoder_group["lr"], decoder_group["lr"] = rate * _ENCODER_RATE_SHARE, rate

        images, labels = self._sampler.batch(self.step, recipe.batch_size, favour_water=settling)
        inputs = torch.from_numpy(normalise(images)).permute(0, 3, 1, 2).to(self._device)
        centres = slice(OUTPUT_STRIDE // 2, None, OUTPUT_STRIDE)
        targets = torch.from_numpy(labels[:, centres, centres]).to(self._device)
        torch.manual_seed(recipe.seed + self.step)
        with torch.autocast(self._device.type, torch.bfloat16, enabled=recipe.mixed_precision):
            logits = self._network(inputs)
        loss = segmentation_loss(logits, targets, FLOODNET, water_weight=1.5 if settling else 1.0)
        if not loss.isfinite():
            raise InputError(f"training diverged at step {self.step}: lower the learning rate")
        self._optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self._network.parameters(), 5.0)
        self._optimizer.step()
        self.step += 1

        share = 1 - min(_AVERAGE_DECAY, self.step / (self.step + 9))
        current = self._network.state_dict()
        for name, averaged in self._average.state_dict().items():
            if averaged.is_floating_point():
                averaged.lerp_(current[name], share)
        return loss.item()

    def save(self) -> None:
        """Write the checkpoint, and the running average of the weights as a usable model."""
        parts = {"network": self._network.state_dict(), "average": self._average.state_dict()}
        parts |= {str(key): state for key, state in self._optimizer.state_dict()["state"].items()}
        tensors = {
            f"{part}/{name}": tensor.cpu().contiguous()
            for part, state in parts.items()
            for name, tensor in state.items()
        }
        metadata = {
            "format_version": "1",
            "step": str(self.step),
            "recipe": json.dumps(asdict(self.recipe)),
        }
        write_whole(self._checkpoint_path, safetensors.torch.save(tensors, metadata))
        model = Model(
            network=self._average,
            encoder=self.recipe.encoder,
            classes=FLOODNET,
            working_pixels=self.recipe.working_pixels,
            training=asdict(self.recipe) | {"steps_done": self.step},
        )
        save_model(model, self.weights_path)

    def _resume(self) -> None:
        path = self._checkpoint_path
        try:
            with safetensors.safe_open(path, "pt") as file:
                metadata = file.metadata() or {}
            earlier, self.step = json.loads(metadata["recipe"]), int(metadata["step"])
        except (safetensors.SafetensorError, KeyError, ValueError) as error:
            raise InputError(f"{path} is not a checkpoint: train into another folder") from error
        for name, value in asdict(self.recipe).items():
            if earlier.get(name) != value:
                raise InputError(
                    f"{path} was started with {name} {earlier.get(name)}, not {value}: "
                    "give the same options to resume it, or train into another folder"
                )
        parts: dict[str, dict[str, torch.Tensor]] = {}
        for key, tensor in safetensors.torch.load_file(path).items():
            part, name = key.split("/")
            parts.setdefault(part, {})[name] = tensor
        self._network.load_state_dict(parts.pop("network"))
        self._average.load_state_dict(parts.pop("average"))
        state = self._optimizer.state_dict()
        state["state"] = {int(key): moments for key, moments in parts.items()}
        self._optimizer.load_state_dict(state)
        # Files hold contiguous tensors, and the fused optimizer needs its parameters' layout.
        for parameter, moments in self._optimizer.state.items():
            for name in ("exp_avg", "exp_avg_sq"):
                moments[name] = torch.empty_like(parameter).copy_(moments[name])
