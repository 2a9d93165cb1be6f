"""L-BFGS on many convex problems side by side, with one evaluation a step."""

from collections import deque

import numpy as np

from corneafed.common.arrays import Floats

_MEMORY = 12


class Lbfgs:
    """Minimises a stack of problems. The last axis of `shape` holds one problem's variables.

    Evaluate the objectives at `trial`, then call `advance`. A line search would cost more exchanges
    with the sites. Instead, a trial that does not lower its objective is dropped, its curvature is
    still recorded, and the next step is shorter.
    """

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.best: Floats = np.zeros(shape, np.float32)
        self.trial: Floats = self.best
        self._value: Floats = np.full((*shape[:-1], 1), np.inf)
        self._gradient: Floats = np.zeros_like(self.best)
        self._reach: Floats = np.ones_like(self._value, np.float32)
        self._history: deque[tuple[Floats, Floats, Floats]] = deque(maxlen=_MEMORY)

    def advance(self, values: Floats, gradients: Floats) -> Floats:
        """Take the objectives, `shape[:-1]`, and gradients, `shape`, at `trial`, and move it.

        Returns each objective's expected relative decrease from the next step, `shape[:-1]`.
        """
        values, gradients = values[..., None], gradients.astype(np.float32)
        step, change = self.trial - self.best, gradients - self._gradient
        if step.any():
            self._history.append((step, change, _ratio(np.float32(1), _dot(step, change))))
        better = values < self._value
        self.best = np.where(better, self.trial, self.best)
        self._value = np.where(better, values, self._value)
        self._gradient = np.where(better, gradients, self._gradient)
        self._reach = np.where(better, np.minimum(2 * self._reach, 1), self._reach / 2)
        direction = self._direction()
        self.trial = self.best - self._reach * direction
        return _ratio(_dot(direction, self._gradient) / 2, self._value)[..., 0]

    def _direction(self) -> Floats:
        direction = self._gradient.copy()
        if not self._history:
            return direction * _ratio(np.float32(1), np.sqrt(_dot(direction, direction)))
        shares = []
        for step, change, inverse in reversed(self._history):
            shares.append(inverse * _dot(step, direction))
            direction -= shares[-1] * change
        step, change, _ = self._history[-1]
        direction *= _ratio(_dot(step, change), _dot(change, change))
        for step, change, inverse in self._history:
            direction += (shares.pop() - inverse * _dot(change, direction)) * step
        return direction


def _dot(left: Floats, right: Floats) -> Floats:
    return np.einsum("...i,...i", left, right)[..., None]


def _ratio(top: Floats | np.float32, bottom: Floats) -> Floats:
    """`top / bottom`, or zero for a problem that has stopped moving."""
    return np.divide(top, bottom, out=np.zeros_like(bottom), where=bottom > 1e-20)
