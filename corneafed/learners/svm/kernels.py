"""Random features whose dot products approximate a kernel. No patient's data goes into them.

scikit-learn draws the parameters. They are then sent and stored, and applied here, so that every
site and every later version computes the same features.
"""

from typing import Literal

import numpy as np

from corneafed.common.arrays import Floats, Ints
from corneafed.common.spec import Spec

Kernel = Literal["gaussian", "cubic"]
_DEGREE = 3
_LONGEST = 2.0  # the largest row norm, where a typical one is 1


class Gaussian(Spec):
    """Random Fourier features for the kernel exp(−|x − y|²), as in `RBFSampler`."""

    frequencies: Floats  # (width, size)
    phases: Floats  # (size,)

    def __call__(self, rows: Floats) -> Floats:
        """Map `(cases, width)` to `(cases, size)`."""
        return np.cos(rows @ self.frequencies + self.phases) * (2 / self.size) ** 0.5

    @property
    def size(self) -> int:
        return len(self.phases)


class Cubic(Spec):
    """Tensor Sketch features for the kernel (1 + x·y)³, as in `PolynomialCountSketch`."""

    buckets: Ints  # (degree, width + 1); the last column is the constant's
    signs: Ints  # (degree, width + 1)
    size: int

    def __call__(self, rows: Floats) -> Floats:
        """Map `(cases, width)` to `(cases, size)`."""
        # Cubed, one outlying photo would outweigh all the others in every sum.
        rows = rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True) / _LONGEST, 1)
        columns = np.vstack([rows.T, np.ones(len(rows), rows.dtype)])
        spectrum = np.ones(1, rows.dtype)
        for buckets, signs in zip(self.buckets, self.signs, strict=True):
            sketch = np.zeros((self.size, len(rows)), rows.dtype)
            np.add.at(sketch, buckets, signs[:, None].astype(rows.dtype) * columns)
            spectrum = spectrum * np.fft.rfft(sketch.T)
        return np.fft.irfft(spectrum, self.size)


def draw(kernel: Kernel, *, width: int, size: int, seed: int) -> Gaussian | Cubic:
    """Draw a map from `width` columns to `size` random features."""
    from sklearn.kernel_approximation import PolynomialCountSketch, RBFSampler

    placeholder, state = np.zeros((1, width), np.float32), seed % 2**32
    if kernel == "gaussian":
        sampler = RBFSampler(gamma=1, n_components=size, random_state=state).fit(placeholder)
        frequencies = sampler.random_weights_.astype(np.float16)  # half the bytes, as random
        return Gaussian(frequencies=frequencies, phases=sampler.random_offset_)
    sketch = PolynomialCountSketch(degree=_DEGREE, coef0=1, n_components=size, random_state=state)
    sketch.fit(placeholder)
    return Cubic(buckets=sketch.indexHash_, signs=sketch.bitHash_, size=size)
