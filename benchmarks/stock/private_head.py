"""Opacus DP-SGD on a linear head over frozen features, averaged over sites that each add noise.

python -m benchmarks.stock.private_head
"""

import argparse
import statistics
import warnings
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
import torch
from opacus import PrivacyEngine
from opacus.accountants.utils import get_noise_multiplier
from torch import Tensor, nn
from torch.utils.data import DataLoader, TensorDataset

from benchmarks.held_out import DATA, Exams, read_exams
from benchmarks.privacy import untouched
from corneafed.common.resources import Resources
from corneafed.features.backbone import Backbone
from corneafed.features.encoders import NetworkEncoder

EPSILON, DELTA = 3.0, 1e-5
SEEDS = range(20)
BACKBONE, DEPTHS = "efficientnet_b0.ra_in1k", 3  # the features of corneafed's `fast` recipe
ROUNDS, BATCH, CLIP = 10, 32, 1.0
RATES = (0.02, 0.05, 0.125)

warnings.filterwarnings(
    "ignore", "Secure RNG turned off|Optimal order|Full backward hook|divide by zero"
)


def mean_aucs(exams: Exams, epsilon: float, seeds: Sequence[int]) -> dict[float, float]:
    """For each learning rate, the mean AUC on the held-out exams of each seed's split.

    They are the exams that corneafed's private method is scored on in `benchmarks.privacy`.
    """
    (target,) = exams.targets
    rows = dict(zip((case.id for case in exams.cases), features(exams), strict=True))

    def dataset(part: Exams) -> TensorDataset:
        inputs = torch.stack([rows[case.id] for case in part.cases])
        return TensorDataset(inputs, torch.tensor(part.truth(target)))

    aucs: dict[float, list[float]] = {rate: [] for rate in RATES}
    for seed in seeds:
        training, held_out = exams.hold_out(seed)
        scored = untouched(held_out)
        sites, (unseen, _) = [dataset(site) for site in training.sites(seed)], dataset(scored)[:]
        torch.manual_seed(seed)
        for rate in RATES:
            head = train(sites, len(target.classes), rate, epsilon)
            probabilities = head(unseen).softmax(dim=1).detach().numpy()
            aucs[rate].append(scored.score({target.name: probabilities})[target.name].auc)
    return {rate: statistics.mean(each) for rate, each in aucs.items()}


def features(exams: Exams) -> Tensor:
    """Frozen `(cases, features)`, each row scaled by its own mean and std, at no privacy cost."""
    resources = Resources.default()
    backbone = Backbone(name=BACKBONE).pinned(resources.weights)
    encoders = [
        NetworkEncoder(picture=name, backbone=backbone, depths=DEPTHS) for name in exams.images
    ]
    joined = torch.tensor(np.hstack([each.encode(exams.cases, resources) for each in encoders]))
    return nn.functional.layer_norm(joined.float(), joined.shape[1:])


def train(sites: Sequence[TensorDataset], classes: int, rate: float, epsilon: float) -> nn.Linear:
    """FedAvg, with one private epoch a round."""
    width, total = sites[0].tensors[0].shape[1], sum(map(len, sites))
    shared = nn.Linear(width, classes).requires_grad_(False)
    for parameter in shared.parameters():
        parameter.zero_()
    private = [_made_private(site, nn.Linear(width, classes), rate, epsilon) for site in sites]
    for _ in range(ROUNDS):
        start = nn.utils.parameters_to_vector(shared.parameters())
        average = torch.zeros_like(start)
        for site, (head, optimizer, loader) in zip(sites, private, strict=True):
            nn.utils.vector_to_parameters(start.clone(), head.parameters())
            for inputs, labels in loader:
                optimizer.zero_grad()
                nn.functional.cross_entropy(head(inputs), labels).backward()
                optimizer.step()
            average += nn.utils.parameters_to_vector(head.parameters()).detach() * len(site) / total
        nn.utils.vector_to_parameters(average, shared.parameters())
    return shared


def _made_private(
    site: TensorDataset, head: nn.Linear, rate: float, epsilon: float
) -> tuple[nn.Module, torch.optim.Optimizer, DataLoader]:
    loader = DataLoader(site, batch_size=BATCH)
    return PrivacyEngine().make_private(
        module=head,
        optimizer=torch.optim.SGD(head.parameters(), lr=rate),
        data_loader=loader,
        noise_multiplier=_noise(epsilon, len(loader), ROUNDS),
        max_grad_norm=CLIP,
    )


@cache
def _noise(epsilon: float, batches: int, epochs: int) -> float:
    """What `make_private_with_epsilon` would work out again each time."""
    return get_noise_multiplier(
        target_epsilon=epsilon,
        target_delta=DELTA,
        sample_rate=1 / batches,
        epochs=epochs,
        accountant="prv",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA)
    exams = read_exams("keratoconus", parser.parse_args().data)
    for rate, auc in mean_aucs(exams, EPSILON, SEEDS).items():
        print(f"rate {rate}: AUC {auc:.3f}, mean of {len(SEEDS)} runs")


if __name__ == "__main__":
    main()
