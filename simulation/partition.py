"""Splits one export's patients among simulated sites, unevenly, as real referrals do."""

import hashlib

import numpy as np

from corneafed.common.errors import InputError
from corneafed.data.cases import Target
from corneafed.data.exports.export import Export


def partition(
    export: Export, target: Target, *, sites: int, skew: float, seed: int
) -> list[list[str]]:
    """Return the patient ids of each site. A site may get none.

    A patient's class is the last of the target's classes among their cases. Each class's shares
    are a Dirichlet draw with the concentration `skew`: the lower it is, the more uneven the split.
    A patient's site depends on their own id and class alone, as differential privacy needs.
    """
    classes = list(target.classes)
    worst = {each.patient: -1 for each in export.left_out}
    for case in export.cases:
        label = case.labels.get(target.name)
        position = -1 if label is None else classes.index(label)
        worst[case.patient] = max(position, worst.get(case.patient, -1))
    if sites > len(worst):
        raise InputError(f"{export.folder} has {len(worst)} patients, too few for {sites} sites.")

    # (classes + 1, sites), with the unlabelled last
    cuts = np.random.default_rng(seed).dirichlet([skew] * sites, len(classes) + 1).cumsum(axis=1)
    shares: list[list[str]] = [[] for _ in range(sites)]
    for patient, position in sorted(worst.items()):
        draw = int.from_bytes(hashlib.sha256(f"{seed} {patient}".encode()).digest()[:8]) / 2**64
        shares[np.searchsorted(cuts[position, :-1], draw, side="right")].append(patient)
    return shares
