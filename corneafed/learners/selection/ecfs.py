"""Eigenvector-centrality feature selection (Roffo and Melzi)."""

import numpy as np

from corneafed.common.arrays import Floats

_POWER_STEPS = 100


def ecfs(fisher: Floats, histograms: Floats, stds: Floats) -> Floats:
    """Each feature's centrality in a graph of the features, `(features,)`.

    Two features are strongly linked if both are relevant, or if either has a large std in its own
    units. `fisher` and `stds` are `(features,)`, and `histograms` is `(classes, features, bins)`.
    """
    relevance = (fisher + mutual_information(histograms)) / 2
    graph = _unit(np.outer(relevance, relevance)) + _unit(np.maximum.outer(stds, stds))
    centrality = np.ones(len(graph))
    for _ in range(_POWER_STEPS):
        centrality += graph @ centrality
        centrality /= np.linalg.norm(centrality)
    return centrality


def mutual_information(histograms: Floats) -> Floats:
    """Each feature's mutual information with the class, from `(classes, features, bins)` counts."""
    joint = histograms / histograms.sum(axis=(0, 2), keepdims=True)
    independent = joint.sum(axis=0, keepdims=True) * joint.sum(axis=2, keepdims=True)
    ratio = np.divide(joint, independent, out=np.ones_like(joint), where=joint > 0)
    return (joint * np.log(ratio)).sum(axis=(0, 2))


def _unit(values: Floats) -> Floats:
    return (values - values.min()) / (np.ptp(values) or 1)
