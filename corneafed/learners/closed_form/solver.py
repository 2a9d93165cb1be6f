"""Linear heads solved from moments, and their exact leave-one-patient-out outputs.

A numeric target gets ridge regression. Classes get the ridge-regularised linear discriminant with
equal priors. Ridge on one-hot labels would be simpler, but it can hardly ever predict a class that
lies between two others, which is what "suspect" is. The discriminant is that ridge followed by a
classes-by-classes correction, so both come from one eigendecomposition, for any penalty.
"""

from collections.abc import Iterator

import numpy as np

from corneafed.common.arrays import Floats, Ints
from corneafed.federation.contributions import Gram
from corneafed.learners.closed_form.moments import Moments

RULED_OUT = -1e9  # the logit of a class with no patient left


class Solver:
    """Solves heads for any target and penalty from one eigendecomposition of the moments."""

    def __init__(self, moments: Moments) -> None:
        self._moments = moments
        self._mean = moments.total / moments.count
        scatter = Gram.square(moments.triangle) - np.outer(moments.total, self._mean)
        self._eigenvalues, self._axes = np.linalg.eigh(scatter)
        self._rotated_cross = {
            target: self._axes.T @ (cross - np.outer(self._mean, moments.sizes[target]))
            for target, cross in moments.cross.items()
        }

    def regression(self, target: str, penalty: float) -> tuple[Floats, Floats]:
        """Ridge regression's weights, `(features, responses)`, and bias, `(responses,)`."""
        weights = self._axes @ self._rotated_weights(target, penalty)
        return weights, self._moments.sizes[target] / self._moments.count - self._mean @ weights

    def discriminant(self, target: str, penalty: float) -> tuple[Floats, Floats]:
        """The discriminant's weights, `(features, classes + 1)`, and bias, `(classes + 1,)`.

        The last logit is that of "unlabelled".
        """
        weights, bias = self.regression(target, penalty)
        mixing, offset = _discriminate(self._residual(target, penalty), self._moments.sizes[target])
        return weights @ mixing, bias @ mixing + offset

    def left_out(
        self,
        target: str,
        penalties: Floats,
        *,
        standardised: Floats,
        responses: Floats,
        patients: Ints,
        numeric: bool,
    ) -> Floats:
        """Each case's output from the head refitted without that case's patient.

        `standardised` is `(cases, features)`, `responses` is `(cases, responses)` and `patients` is
        `(cases,)`. The result is `(penalties, cases, responses)`: values if `numeric`, else logits.
        """
        moments = self._moments
        rotated = (standardised - self._mean) @ self._axes
        prior = moments.sizes[target] / moments.count
        with_intercept = np.column_stack([rotated, np.ones(len(standardised))])
        groups = [(rows, with_intercept[rows]) for rows in _patients_of_equal_size(patients)]
        outputs = np.empty((len(penalties), *responses.shape))
        for penalty, output in zip(penalties, outputs, strict=True):
            errors = responses - prior - rotated @ self._rotated_weights(target, penalty)
            residual = None if numeric else self._residual(target, penalty)
            whitening = np.append(self._eigenvalues + penalty, moments.count) ** -0.5
            for rows, blocks in groups:
                unseen_errors = _without_leverage(blocks * whitening, errors[rows])
                output[rows] = responses[rows] - unseen_errors
                if residual is not None:
                    mixing, offset = _discriminate(
                        residual - errors[rows].mT @ unseen_errors,
                        moments.sizes[target] - responses[rows].sum(axis=1),
                    )
                    output[rows] = output[rows] @ mixing + offset[:, None, :]
        return outputs

    def _rotated_weights(self, target: str, penalty: float) -> Floats:
        return self._rotated_cross[target] / (self._eigenvalues + penalty)[:, None]

    def _residual(self, target: str, penalty: float) -> Floats:
        """The penalised scatter of one-hot labels about their ridge fit."""
        sizes = self._moments.sizes[target]
        explained = self._rotated_cross[target].T @ self._rotated_weights(target, penalty)
        return np.diag(sizes) - np.outer(sizes, sizes) / self._moments.count - explained


def _without_leverage(blocks: Floats, errors: Floats) -> Floats:
    """(I − B Bᵀ)⁻¹ times the errors, solved on the shorter side of B (Woodbury identity)."""
    cases, width = blocks.shape[-2:]
    if cases <= width:
        return np.linalg.solve(np.eye(cases) - blocks @ blocks.mT, errors)
    return errors + blocks @ np.linalg.solve(np.eye(width) - blocks.mT @ blocks, blocks.mT @ errors)


def _discriminate(residual: Floats, sizes: Floats) -> tuple[Floats, Floats]:
    """The affine map from ridge outputs to logits, for one fit or a stack of them.

    A logit is minus half the squared distance to the class's mean, in the metric of the penalised
    within-class covariance, up to a term that all classes share.
    """
    empty = sizes < 0.5
    count = sizes.sum(axis=-1)[..., None]
    prior = sizes / count
    # One-hot rows sum to 1, so `residual` is singular until the centring is undone.
    restored = residual + prior[..., :, None] * sizes[..., None, :]
    inverse = np.linalg.inv(restored + empty[..., None] * np.eye(sizes.shape[-1]))
    to_means = np.diagonal(inverse, axis1=-2, axis2=-1) - 1 / np.where(empty, 1, sizes)
    return count[..., None] * inverse, np.where(empty, RULED_OUT, -count * to_means / 2)


def _patients_of_equal_size(patients: Ints) -> Iterator[Ints]:
    """Case positions as `(patients, cases)`, one array for each number of cases per patient."""
    order = np.argsort(patients, kind="stable")
    _, starts, sizes = np.unique(patients[order], return_index=True, return_counts=True)
    for size in np.unique(sizes):
        yield order[starts[sizes == size][:, None] + np.arange(size)]
