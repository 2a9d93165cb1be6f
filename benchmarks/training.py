"""How fast a site trains, against a plain loop. The images are synthetic.

python -m benchmarks.training
"""

import time
from collections.abc import Callable
from unittest.mock import patch

import numpy as np
import timm
import torch

from corneafed.common.resources import Resources
from corneafed.features.backbone import Backbone
from corneafed.features.hardware import hardware
from corneafed.learners.gradient.architecture import ModelSpec
from corneafed.learners.gradient.batch import PIXELS, Sample
from corneafed.learners.gradient.classifiers import ImageClassifier
from corneafed.learners.gradient.local import train_locally
from corneafed.learners.gradient.model_runner import ModelRunner
from corneafed.learners.gradient.settings import Training
from corneafed.tasks.keratoconus.task import TASK

IMAGES, BATCH, SIZE, REPEATS = 64, 32, 224, 2


def throughput() -> tuple[float, float]:
    """Images a second in training ResNet-18: in a plain float32 loop, and at a site."""
    return _plain_loop(), _at_a_site()


def _plain_loop() -> float:
    device, _ = hardware()
    network = timm.create_model("resnet18", num_classes=3).to(device)
    optimiser = torch.optim.AdamW(network.parameters(), 5e-4)
    images, labels = torch.randn(IMAGES, 3, SIZE, SIZE), torch.arange(IMAGES) % 3

    def epoch() -> None:
        for batch, truth in zip(images.split(BATCH), labels.split(BATCH), strict=True):
            optimiser.zero_grad()
            loss = torch.nn.functional.cross_entropy(network(batch.to(device)), truth.to(device))
            loss.backward()
            optimiser.step()
        loss.item()

    return _images_a_second(epoch)


def _at_a_site() -> float:
    store, (target,) = Resources.default().weights, TASK.targets
    backbone = Backbone(name="resnet18", weights="random").pinned(store)
    network = ImageClassifier(picture="sagittal", backbone=backbone, size=SIZE, mirror=True)
    runner = ModelRunner(ModelSpec(architecture=network, targets=(target,), seed=0), store)
    images = np.random.default_rng(0).integers(0, 256, (IMAGES, SIZE, SIZE, 3), dtype=np.uint8)
    samples = [
        Sample({PIXELS: image}, {target.name: number % 3}, {target.name: 1})
        for number, image in enumerate(images)
    ]

    def epoch() -> None:
        train_locally(runner, samples, Training(batch_size=BATCH), round=1, rate=5e-4)
        runner.read()

    return _images_a_second(epoch)


def _images_a_second(epoch: Callable[[], None]) -> float:
    """The fastest of a few epochs, since the first also picks the kernels."""
    seconds = []
    for _ in range(1 + REPEATS):
        start = time.perf_counter()
        epoch()
        seconds.append(time.perf_counter() - start)
    return IMAGES / min(seconds)


def main() -> None:
    device, dtype = hardware()
    plain, ours = throughput()
    print(f"ResNet-18 on {device}, plain float32 loop: {plain:.1f} images a second")
    print(f"a site, {dtype}: {ours:.1f} ({ours / plain:.2f} times)")
    if dtype != torch.float32:
        with patch("corneafed.features.hardware.hardware", lambda: (device, torch.float32)):
            ours = _at_a_site()
        print(f"a site, {torch.float32}: {ours:.1f} ({ours / plain:.2f} times)")


if __name__ == "__main__":
    main()
