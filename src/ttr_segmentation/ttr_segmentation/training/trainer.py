"""Training a segmenter: seeded, and resumable to the same weights."""

import copy
from pathlib import Path

import torch

from ttr_segmentation.engine.convert import convert
from ttr_segmentation.hardware import choose_device
from ttr_segmentation.network import ARCHITECTURES, OUTPUT_STRIDE, Model, Network
from ttr_segmentation.training.datasets import classes_of
from ttr_segmentation.training.loss import segmentation_loss
from ttr_segmentation.training.recipe import Recipe
from ttr_segmentation.training.resumable import ResumableTraining, schedule
from ttr_segmentation.training.sampler import Sampler
from ttr_segmentation.weights import save_model
from ttr_segmentation.working_image import normalise

_ENCODER_RATE_SHARE = 0.35
_SETTLING_RATE_SHARE = 0.15
_AVERAGE_DECAY = 0.997


class Trainer(ResumableTraining):
    """The model that it saves is a running average of the weights."""

    def __init__(self, data: Path, out: Path, recipe: Recipe) -> None:
        total_steps = recipe.steps + recipe.settling_steps
        super().__init__(out / "model.safetensors", recipe, total_steps=total_steps)
        self.recipe, self._classes = recipe, classes_of(recipe.dataset)
        self._device = choose_device()
        torch.manual_seed(recipe.seed)
        network = ARCHITECTURES[recipe.architecture](
            recipe.encoder,
            len(self._classes),
            pretrained=recipe.pretrained and not self.is_resuming,
        )
        if isinstance(network, Network):
            convert(network)  # refuses now, and not after hours, an encoder that could not be run
        network.to(self._device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._network, self._average = network.train(), copy.deepcopy(network).eval()
        self.modules = {"network": self._network, "average": self._average}
        decoder = [p for name, p in network.named_parameters() if not name.startswith("encoder.")]
        self.optimizer = torch.optim.AdamW(
            [{"params": list(network.encoder.parameters())}, {"params": decoder}],
            weight_decay=0.02,
            fused=True,
        )
        self.resume()
        self._sampler = Sampler(
            data,
            working_pixels=recipe.working_pixels,
            crop_px=recipe.crop_px,
            seed=recipe.seed,
            only=None if recipe.dataset == "mixed" else recipe.dataset,
        )

    def learn(self) -> float:
        recipe = self.recipe
        # A batch of eight has noisy statistics. Settling fits the network to those it will run on.
        settling = self.step >= recipe.steps
        self._network.train(not settling)
        if settling:
            rate = _SETTLING_RATE_SHARE * schedule(self.step - recipe.steps, recipe.settling_steps)
        else:
            rate = schedule(self.step, recipe.steps)
        rate *= recipe.learning_rate
        encoder_group, decoder_group = self.optimizer.param_groups
        encoder_group["lr"], decoder_group["lr"] = rate * _ENCODER_RATE_SHARE, rate

        images, labels = self._sampler.batch(self.step, recipe.batch_size, favour_water=settling)
        inputs = torch.from_numpy(normalise(images)).permute(0, 3, 1, 2).to(self._device)
        centres = slice(OUTPUT_STRIDE // 2, None, OUTPUT_STRIDE)
        targets = torch.from_numpy(labels[:, centres, centres]).to(self._device)
        torch.manual_seed(recipe.seed + self.step)
        with torch.autocast(self._device.type, torch.bfloat16, enabled=recipe.mixed_precision):
            logits = self._network(inputs)
        water_weight = 1.5 if settling else 1.0
        loss = self.descend(
            segmentation_loss(logits, targets, self._classes, water_weight=water_weight)
        )

        share = 1 - min(_AVERAGE_DECAY, (self.step + 1) / (self.step + 10))
        current = self._network.state_dict()
        for name, averaged in self._average.state_dict().items():
            if averaged.is_floating_point():
                averaged.lerp_(current[name], share)
        return loss

    def export(self, facts: dict[str, object]) -> None:
        model = Model(
            network=self._average,
            encoder=self.recipe.encoder,
            classes=self._classes,
            working_pixels=self.recipe.working_pixels,
            training=facts,
        )
        save_model(model, self.weights_path)
