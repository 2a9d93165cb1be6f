"""Secure aggregation by pairwise masks (Bonawitz et al. 2017), which hides each site's part.

Each pair of sites derives one stream of random 64-bit words. One adds it and the other subtracts
it, so the masks cancel modulo 2^64 only when every site of the run has answered the same request.
"""

import hashlib
from collections.abc import Mapping

import numpy as np
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from numpy.typing import NDArray

from corneafed.common.arrays import Floats

Words = NDArray[np.uint64]

SCALE = 2.0**32
_LOW_SCALE = 2.0**16
_BLOCK = 1 << 16  # words masked at a time, so that a whole mask is never in memory


def encode(values: Floats, *, sites: int) -> Words:
    """Convert to fixed-point words of the same shape.

    Raises `FloatingPointError` for a value that is not finite, and `OverflowError` for one so large
    that the total over `sites` could wrap around.
    """
    scaled = np.rint(np.multiply(values, SCALE, dtype=np.float64))
    if not np.isfinite(scaled).all():
        raise FloatingPointError("a value is not finite")
    if np.abs(scaled).max(initial=0) >= 2.0**63 / sites:
        raise OverflowError("a value is too large for the secure sum")
    return scaled.astype(np.int64).view(np.uint64)


def decode(words: Words) -> Floats:
    """Convert fixed-point words back to floats of the same shape."""
    return words.view(np.int64) / SCALE


def widen(values: Floats) -> Floats:
    """Split values into whole and fractional parts, `(2, ...)`, for sums of unknown magnitude."""
    whole = np.rint(values)
    return np.stack([whole / SCALE, (values - whole) * _LOW_SCALE])


def narrow(wide: Floats) -> Floats:
    """Recombine the `(2, ...)` parts that `widen` made, or a sum of such parts."""
    return wide[0] * SCALE + wide[1] / _LOW_SCALE


class MaskKeys:
    """One site's keys for one run. `peers` holds the other sites' pinned public keys, by name.

    A pair's secret joins two key agreements. That of the pinned keys shows who is at the other end.
    That of the run's keys, which are only ever in memory, keeps recorded messages secret even if a
    pinned key is stolen later.
    """

    def __init__(self, pinned: X25519PrivateKey, peers: Mapping[str, bytes]) -> None:
        self.peers = peers
        self._pinned, self._of_run = pinned, X25519PrivateKey.generate()
        self.public = self._of_run.public_key().public_bytes_raw()
        self._secrets: dict[tuple[bytes, bytes], bytes] = {}

    def own_secret(self) -> bytes:
        """Return a secret that no other party knows, and that is the same in every run."""
        derivation = HKDF(SHA256(), 32, salt=None, info=b"corneafed site secret")
        return derivation.derive(self._pinned.private_bytes_raw())

    def mask(self, words: Words, *, run_keys: Mapping[str, bytes], context: bytes) -> None:
        """Mask `words`, `(words,)`, in place. `context` must never be used twice."""
        own = self._pinned.public_key().public_bytes_raw()
        info = b"corneafed mask" + context + _digest(sorted([own, *self.peers.values()]))
        for name, peer in self.peers.items():
            seed = HKDF(SHA256(), 32, salt=None, info=info).derive(
                self._secret(peer, run_keys[name])
            )
            _apply(np.add if own < peer else np.subtract, words, seed)

    def _secret(self, pinned: bytes, of_run: bytes) -> bytes:
        if (pinned, of_run) not in self._secrets:
            self._secrets[pinned, of_run] = b"".join(
                private.exchange(X25519PublicKey.from_public_bytes(public))
                for private, public in ((self._pinned, pinned), (self._of_run, of_run))
            )
        return self._secrets[pinned, of_run]


def _digest(keys: list[bytes]) -> bytes:
    return hashlib.sha256(b"".join(keys)).digest()


def _apply(combine: np.ufunc, words: Words, seed: bytes) -> None:
    stream = Cipher(algorithms.ChaCha20(seed, bytes(16)), mode=None).encryptor()
    for start in range(0, len(words), _BLOCK):
        block = words[start : start + _BLOCK]
        combine(block, np.frombuffer(stream.update(bytes(block.nbytes)), "<u8"), out=block)
