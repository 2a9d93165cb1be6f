"""Sums in which no site's own part can be seen: pairwise masks (Bonawitz et al. 2017).

Each pair of sites derives one stream of random words. One adds it and the other subtracts it, so
the masks cancel modulo 2^64 only when every site of the cohort has answered the same request.
"""

from collections.abc import Iterable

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
_BLOCK = 1 << 16  # words masked at a time, so that a mask is never held whole


def encode(values: Floats, *, sites: int) -> Words:
    """To fixed point. Refuses a value so large that the cohort's total could wrap around."""
    scaled = np.rint(np.multiply(values, SCALE, dtype=np.float64))
    if not np.isfinite(scaled).all():
        raise FloatingPointError("a value is not finite")
    if np.abs(scaled).max(initial=0) >= 2.0**63 / sites:
        raise OverflowError("a value is too large for the secure sum")
    return scaled.astype(np.int64).view(np.uint64)


def decode(words: Words) -> Floats:
    return words.view(np.int64) / SCALE


def widen(values: Floats) -> Floats:
    """Spend two words on each value, for sums whose size is not known beforehand."""
    whole = np.rint(values)
    return np.stack([whole / SCALE, (values - whole) * _LOW_SCALE])


def narrow(wide: Floats) -> Floats:
    return wide[0] * SCALE + wide[1] / _LOW_SCALE


def mask(words: Words, *, key: X25519PrivateKey, peers: Iterable[bytes], context: bytes) -> None:
    """Mask `words` in place. `context` must never be used twice."""
    own = key.public_key().public_bytes_raw()
    for peer in peers:
        secret = key.exchange(X25519PublicKey.from_public_bytes(peer))
        seed = HKDF(SHA256(), 32, salt=None, info=b"corneafed mask" + context).derive(secret)
        stream = Cipher(algorithms.ChaCha20(seed, bytes(16)), mode=None).encryptor()
        combine = np.add if own < peer else np.subtract
        for start in range(0, len(words), _BLOCK):
            block = words[start : start + _BLOCK]
            combine(block, np.frombuffer(stream.update(bytes(block.nbytes)), "<u8"), out=block)
