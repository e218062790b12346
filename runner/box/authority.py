"""A certificate authority for one job. Its key is only ever in the runner's memory."""

import ipaddress
import secrets
from datetime import timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from runner.contract.base import now
from runner.contract.hosts import is_address

_CLOCK_SKEW = timedelta(days=1)
_LIFETIME = timedelta(days=365)  # Longer than any job, and within what clients accept.
_SIGNS_CERTIFICATES = x509.KeyUsage(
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


class Authority:
    def __init__(self) -> None:
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._name = _named(f"branchrun job CA {secrets.token_hex(4)}")
        self.certificate = self._signed(
            x509.CertificateBuilder(subject_name=self._name)
            .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
            .add_extension(_SIGNS_CERTIFICATES, critical=True),
            self._key.public_key(),
        )

    def issue(self, host: str, password: bytes) -> bytes:
        """Return a server's certificate for the host, and its key under the password, as PEM."""
        key = ec.generate_private_key(ec.SECP256R1())
        name = x509.IPAddress(ipaddress.ip_address(host)) if is_address(host) else x509.DNSName(host.removesuffix("."))
        certificate = self._signed(
            x509.CertificateBuilder(subject_name=_named("branchrun proxy"))
            .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
            .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
            .add_extension(x509.SubjectAlternativeName([name]), critical=False),
            key.public_key(),
        )
        locked = serialization.BestAvailableEncryption(password)
        return certificate + key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, locked)

    def _signed(self, builder: x509.CertificateBuilder, key: ec.EllipticCurvePublicKey) -> bytes:
        return (
            builder.issuer_name(self._name)
            .public_key(key)
            .serial_number(x509.random_serial_number())
            .not_valid_before(now() - _CLOCK_SKEW)
            .not_valid_after(now() + _LIFETIME)
            # Strict checks, which Python makes since 3.13, ask for both identifiers.
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(key), critical=False)
            .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()), critical=False)
            .sign(self._key, hashes.SHA256())
            .public_bytes(serialization.Encoding.PEM)
        )


def _named(name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name)])
