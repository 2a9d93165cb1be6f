"""Creates and converts the keys and certificates of a federation. All are in PEM form."""

import ipaddress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID
from flwr.supercore.primitives.asymmetric import (
    bytes_to_private_key,
    bytes_to_public_key,
    private_key_to_bytes,
    public_key_to_bytes,
)


@dataclass(frozen=True)
class CertifiedKey:
    """A certificate and its private key."""

    certificate: bytes
    key: bytes


def new_key() -> bytes:
    """Generate a private key on the P-256 curve."""
    return private_key_to_bytes(ec.generate_private_key(ec.SECP256R1()))


def public_key(key: bytes) -> bytes:
    """Return the public half of `key`, as the exact bytes by which a SuperLink knows the node."""
    return public_key_to_bytes(bytes_to_private_key(key).public_key())


def check_public_key(key: bytes) -> None:
    """Raise `ValueError` unless `key` is what `public_key` gives for a key from `new_key`."""
    try:
        parsed = bytes_to_public_key(key)
    except UnsupportedAlgorithm as error:
        raise ValueError("it is of an unknown kind") from error
    on_curve = isinstance(getattr(parsed, "curve", None), ec.SECP256R1)
    if not on_curve or public_key_to_bytes(parsed) != key:
        raise ValueError("it is not a public key on the P-256 curve")


def expiry(certificate: bytes) -> datetime:
    return x509.load_pem_x509_certificate(certificate).not_valid_after_utc


def as_pem(certificates: bytes) -> str:
    """Convert PEM or DER certificates to PEM, or raise `ValueError`.

    DER is accepted because Windows exports it by default.
    """
    if b"-----BEGIN" in certificates:
        parsed = x509.load_pem_x509_certificates(certificates)
    else:
        parsed = [x509.load_der_x509_certificate(certificates)]
    return "".join(each.public_bytes(Encoding.PEM).decode() for each in parsed)


def new_authority(lifetime: timedelta) -> CertifiedKey:
    """Create a self-signed certificate authority, which can sign server certificates only."""
    key = new_key()
    signs_certificates = x509.KeyUsage(
        digital_signature=False,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        key_cert_sign=True,
        crl_sign=True,
        encipher_only=False,
        decipher_only=False,
    )
    name = _name("corneafed authority")
    builder = (
        _builder(name, key, lifetime)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(signs_certificates, critical=True)
    )
    return CertifiedKey(_sign(builder, name, key), key)


def new_server_identity(authority: CertifiedKey, host: str, lifetime: timedelta) -> CertifiedKey:
    """Issue a TLS server certificate for `host`, the name or address that sites connect to."""
    key = new_key()
    builder = (
        _builder(_name("corneafed server"), key, lifetime)
        .add_extension(x509.SubjectAlternativeName([_alternative_name(host)]), critical=False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
    )
    issuer = x509.load_pem_x509_certificate(authority.certificate).subject
    return CertifiedKey(_sign(builder, issuer, authority.key), key)


def _name(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, text)])


def _alternative_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def _builder(subject: x509.Name, key: bytes, lifetime: timedelta) -> x509.CertificateBuilder:
    public = bytes_to_private_key(key).public_key()
    now = datetime.now(UTC)
    return (
        x509.CertificateBuilder()
        .subject_name(subject)
        .public_key(public)
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - timedelta(hours=1))  # a site's clock may run behind
        .not_valid_after(now + lifetime)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(public), critical=False)
    )


def _sign(builder: x509.CertificateBuilder, issuer: x509.Name, issuer_key: bytes) -> bytes:
    signer = bytes_to_private_key(issuer_key)
    key_id = x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key())
    signed = builder.issuer_name(issuer).add_extension(key_id, critical=False)
    return signed.sign(signer, hashes.SHA256()).public_bytes(Encoding.PEM)
