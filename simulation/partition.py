"""Splits one export's patients among simulated sites, unevenly, as real referrals do."""

from collections import defaultdict

import numpy as np

from corneafed.common.errors import InputError
from corneafed.data.cases import Target
from corneafed.data.exports.export import Export


def partition(
    export: Export, target: Target, *, sites: int, skew: float, seed: int
) -> list[list[str]]:
    """Return the patient ids of each site. No site is left empty.

    A patient's class is the last of the target's classes among their cases. Each class is split by
    a Dirichlet draw with the concentration `skew`: the lower it is, the more uneven the split.
    """
    classes = list(target.classes)
    worst = {each.patient: -1 for each in export.left_out}
    for case in export.cases:
        label = case.labels.get(target.name)
        position = -1 if label is None else classes.index(label)
        worst[case.patient] = max(position, worst.get(case.patient, -1))
    if sites > len(worst):
        raise InputError(f"{export.folder} has {len(worst)} patients, too few for {sites} sites.")
    by_class = defaultdict(list)
    for patient in sorted(worst):
        by_class[worst[patient]].append(patient)

    rng = np.random.default_rng(seed)
    shares: list[list[str]] = [[] for _ in range(sites)]
    for _, patients in sorted(by_class.items()):
        cuts = np.rint(rng.dirichlet([skew] * sites).cumsum() * len(patients)).astype(int)
        for share, part in zip(shares, np.split(rng.permutation(patients), cuts[:-1]), strict=True):
            share += part.tolist()
    for share in shares:
        if not share:
            share.append(max(shares, key=len).pop())
    return shares
