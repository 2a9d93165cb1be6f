"""The keys that a site holds: its own, and those that it has pinned."""

from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from corneafed.common.spec import Spec


class Identity(Spec):
    """Keys are in hexadecimal."""

    mask_key: str  # private
    fold_key: str
    roster: dict[str, str]  # every site's public mask key, by name

    def private_key(self) -> X25519PrivateKey:
        return X25519PrivateKey.from_private_bytes(bytes.fromhex(self.mask_key))
