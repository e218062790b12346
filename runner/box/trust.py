"""The certificate authorities that the runner trusts, and how a box's programs come to trust the job's own too."""

import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from glob import escape, glob
from pathlib import Path

from runner.box.java_store import as_store
from runner.box.settings.base import Settings
from runner.box.settings.tools import NPM_REGISTRY

BUNDLE = "bundle.pem"
JAVA_STORE = "java.jks"
SYSTEM_INDEX = "/etc/ssl/certs"
_EXTRA = "extra.pem"
_WGETRC = "wgetrc"
# OpenSSL, Go, Ruby, uv and .NET read the first.
_BUNDLE_VARIABLES = (
    *("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "PIP_CERT", "GIT_SSL_CAINFO", "CARGO_HTTP_CAINFO"),
    *("CONDA_SSL_VERIFY", "NIX_SSL_CERT_FILE", "DENO_CERT"),
)
_NODE_VARIABLE = "NODE_EXTRA_CA_CERTS"
_FILE_OF = {**dict.fromkeys(_BUNDLE_VARIABLES, BUNDLE), _NODE_VARIABLE: _EXTRA, "WGETRC": _WGETRC}
TRUST_VARIABLES = tuple(_FILE_OF)
_SYSTEM_BUNDLES = (
    *("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt"),
    *("/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"),
)
_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----")


def trust_variables(folder: Path) -> dict[str, str]:
    return {name: str(folder / file) for name, file in _FILE_OF.items()}


def write_trust(
    folder: Path, inside: Path, authority: bytes, environ: Mapping[str, str], settings: list[Settings]
) -> None:
    """Write the files that the variables name. `inside` is the folder's path in the box."""
    folder.mkdir(exist_ok=True)
    bundle = [authority, *roots(environ, settings)]
    (folder / BUNDLE).write_bytes(b"".join(bundle))
    (folder / JAVA_STORE).write_bytes(as_store(bundle))
    # Node.js has its own roots, and would parse all of the others at every start.
    for_node = _named_by(each for each in settings if each.registry == NPM_REGISTRY)
    (folder / _EXTRA).write_bytes(b"".join([authority, *_certificates([environ.get(_NODE_VARIABLE, "")], for_node)]))
    (folder / _WGETRC).write_bytes(b"ca_certificate = %s\n" % bytes(inside / BUNDLE))


def system_bundle() -> str | None:
    return next(filter(os.path.isfile, _SYSTEM_BUNDLES), None)


def roots(environ: Mapping[str, str], settings: Iterable[Settings]) -> list[bytes]:
    """Return the system's certificates and those that the runner's variables and its tools' settings name."""
    if not (system := system_bundle()):
        import certifi

        system = certifi.where()
    files = [system, *(environ.get(name, "") for name in (*_BUNDLE_VARIABLES, _NODE_VARIABLE))]
    for folder in filter(None, environ.get("SSL_CERT_DIR", "").split(os.pathsep)):
        files += glob(f"{escape(folder)}/*")
    return _certificates(files, _named_by(settings))


def indexed_roots() -> list[bytes]:
    """Return the certificates that OpenSSL can look up in `SYSTEM_INDEX`."""
    return _certificates(glob(f"{SYSTEM_INDEX}/{'[0-9a-f]' * 8}.0"))


def _named_by(settings: Iterable[Settings]) -> list[bytes]:
    return [text for each in settings for text in each.certificates]


def _certificates(files: Iterable[str], texts: Iterable[bytes] = ()) -> list[bytes]:
    """Return the certificates in these files and texts and nothing else, since they may also hold a private key."""
    found = [certificate for text in texts for certificate in _CERTIFICATE.findall(text)]
    for file in filter(os.path.isfile, dict.fromkeys(files)):
        with suppress(OSError), open(file, "rb") as opened:
            found += _CERTIFICATE.findall(opened.read())
    return [certificate + b"\n" for certificate in dict.fromkeys(found)]
