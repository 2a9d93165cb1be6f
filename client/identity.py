"""The keys that a site uses in a run: its own, and the other sites' public keys."""

from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from corneafed.common.spec import Spec


class Identity(Spec):
    """A site's keys, in hexadecimal."""

    mask_key: str  # private; the masks of secure aggregation derive from it
    fold_key: str  # shared by all sites; assigns patients to folds
    roster: dict[str, str]  # every site's public mask key, by name

    def private_key(self) -> X25519PrivateKey:
        return X25519PrivateKey.from_private_bytes(bytes.fromhex(self.mask_key))
