"""Java's trust stores.

The one for a box is in the plain JKS format, since parsing the roots for PKCS #12 would cost every job 10 ms.
"""

import binascii
import hashlib
import re
import struct
from collections.abc import Iterable
from contextlib import suppress

_MAGIC = b"\xfe\xed\xfe\xed"
_VERSION = 2
_TRUSTED_CERTIFICATE = 2
_TYPE = b"\x00\x05X.509"
_CHECKSUM_KEY = "changeit".encode("utf-16-be") + b"Mighty Aphrodite"  # Java's usual password, and the format's salt.


def as_store(certificates: Iterable[bytes]) -> bytes:
    """Return a store of these PEM certificates. One that is cut short is left out, or Java would trust none."""
    entries: list[bytes] = []
    for certificate in certificates:
        with suppress(binascii.Error):
            der = binascii.a2b_base64(certificate.split(b"-----")[2])
            if int.from_bytes(der[2:4]) == len(der) - 4:
                head = struct.pack(">IH8sQ", _TRUSTED_CERTIFICATE, 8, b"%08d" % len(entries), 0)
                entries.append(head + _TYPE + len(der).to_bytes(4) + der)
    store = b"".join([_MAGIC, struct.pack(">II", _VERSION, len(entries)), *entries])
    return store + hashlib.sha1(_CHECKSUM_KEY + store, usedforsecurity=False).digest()


def certificates_in(store: bytes, password: str | None) -> list[bytes]:
    """Return a store's certificates as PEM. Raise ValueError if it cannot be opened."""
    import ssl

    from cryptography.hazmat.primitives.serialization import Encoding, pkcs12

    if store.startswith(_MAGIC):
        heads = re.finditer(re.escape(_TYPE) + b"(....)", store, re.DOTALL)
        found = [store[head.end() : head.end() + int.from_bytes(head[1])] for head in heads]
    else:
        loaded = pkcs12.load_pkcs12(store, password.encode() if password else None)
        found = [each.certificate.public_bytes(Encoding.DER) for each in loaded.additional_certs]
    return [ssl.DER_cert_to_PEM_cert(certificate).encode() for certificate in found]
