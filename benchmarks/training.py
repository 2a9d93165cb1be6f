"""How fast a site trains, and whether memory grows with the rounds. The pictures are synthetic.

python -m benchmarks.training
"""

import multiprocessing
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import numpy as np
import timm
import torch

from core.learning.backbone import Backbone
from core.learning.gradient.architecture import Blueprint
from core.learning.gradient.classifiers import PIXELS, Classifier
from core.learning.gradient.engine import Engine
from core.learning.gradient.examples import Sample
from core.learning.gradient.local import train_locally
from core.learning.gradient.settings import Training
from core.learning.hardware import hardware
from core.learning.workbench import Workbench
from core.progress import Advance
from corneafed import api
from simulation.synthetic import keratoconus
from tasks.keratoconus.task import TASK

IMAGES, BATCH, SIZE, REPEATS = 64, 32, 224, 2
SITES, ROUNDS = 8, 20
_STATUS = Path("/proc/self/status")
_RECIPE = f"""
learner:
  kind: gradient
  training: {{rounds: {ROUNDS}}}
  members:
    map:
      kind: classifier
      picture: sagittal
      backbone: {{name: test_resnet, weights: random}}
      size: 64
"""


def throughput() -> tuple[float, float]:
    """Images a second in training ResNet-18: of a plain float32 loop, and of a site."""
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
    store, (target,) = Workbench.default().weights, TASK.targets
    backbone = Backbone(name="resnet18", weights="random").pinned(store)
    network = Classifier(picture="sagittal", backbone=backbone, size=SIZE, mirror=True)
    engine = Engine(Blueprint(architecture=network, targets=(target,), seed=0), store)
    pictures = np.random.default_rng(0).integers(0, 256, (IMAGES, SIZE, SIZE, 3), dtype=np.uint8)
    samples = [
        Sample({PIXELS: picture}, {target.name: number % 3}, {target.name: 1})
        for number, picture in enumerate(pictures)
    ]

    def epoch() -> None:
        train_locally(engine, samples, Training(batch_size=BATCH), round=1, rate=5e-4)
        engine.read()

    return _images_a_second(epoch)


def _images_a_second(epoch: Callable[[], None]) -> float:
    """The fastest of a few epochs, since the first also picks the kernels."""
    seconds = []
    for _ in range(1 + REPEATS):
        start = time.perf_counter()
        epoch()
        seconds.append(time.perf_counter() - start)
    return IMAGES / min(seconds)


def peak_memory_by_round() -> list[float]:
    """In MiB, of a new process that holds the coordinator and every site. Linux only."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(_simulate_and_watch)


def _simulate_and_watch() -> list[float]:
    peaks = []

    @contextmanager
    def watch(description: str, total: int | None) -> Iterator[Advance]:
        def advance(done: int) -> None:
            if done and description.startswith("Rounds"):
                # getrusage would give the parent's peak, which a child inherits.
                status = _STATUS.read_text().split()
                peaks.append(int(status[status.index("VmHWM:") + 1]) / 1024)

        yield advance

    with tempfile.TemporaryDirectory() as temporary:
        export, recipe, out = (Path(temporary, name) for name in ("export", "recipe.yaml", "run"))
        keratoconus.write(export, hospital=0, patients=160, seed=0, size=64)
        recipe.write_text(_RECIPE)
        api.simulate("keratoconus", export, out, sites=SITES, skew=5, recipe=recipe, progress=watch)
    return peaks


def main() -> None:
    device, dtype = hardware()
    plain, ours = throughput()
    print(f"ResNet-18 on {device}, plain float32 loop: {plain:.1f} images a second")
    print(f"a site, {dtype}: {ours:.1f} ({ours / plain:.2f} times)")
    if dtype != torch.float32:
        with patch("core.learning.trunk.hardware", lambda: (device, torch.float32)):
            ours = _at_a_site()
        print(f"a site, {torch.float32}: {ours:.1f} ({ours / plain:.2f} times)")
    if not _STATUS.exists():
        return
    peaks = peak_memory_by_round()
    by_round = ", ".join(f"{number}: {peaks[number - 1]:.0f}" for number in (1, 2, 5, 10, ROUNDS))
    print(f"peak MiB with {SITES} sites, after round {by_round}")


if __name__ == "__main__":
    main()
