"""Eigenvector-centrality feature selection (Roffo and Melzi)."""

import numpy as np

from corneafed.common.arrays import Floats

_POWER_STEPS = 100


def ecfs(fisher: Floats, histograms: Floats, deviations: Floats) -> Floats:
    """Features are linked where both are relevant, or either varies widely in its own units."""
    relevance = (fisher + mutual_information(histograms)) / 2
    graph = _unit(np.outer(relevance, relevance)) + _unit(np.maximum.outer(deviations, deviations))
    centrality = np.ones(len(graph))
    for _ in range(_POWER_STEPS):
        centrality += graph @ centrality
        centrality /= np.linalg.norm(centrality)
    return centrality


def mutual_information(histograms: Floats) -> Floats:
    """Of each feature with the class, from counts by class, feature and bin."""
    joint = histograms / histograms.sum(axis=(0, 2), keepdims=True)
    apart = joint.sum(axis=0, keepdims=True) * joint.sum(axis=2, keepdims=True)
    ratio = np.divide(joint, apart, out=np.ones_like(joint), where=joint > 0)
    return (joint * np.log(ratio)).sum(axis=(0, 2))


def _unit(values: Floats) -> Floats:
    return (values - values.min()) / (np.ptp(values) or 1)
