"""ghapi's way to a GitHub on HTTPS: the CA variables, and proxies."""

import ipaddress
import json
import os
import select
import socket
import ssl
import threading
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest import mock

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives import serialization as pem
from cryptography.hazmat.primitives.asymmetric import ec

from dispatcher.state.service import Service
from dispatcher.wiring import HOOKS
from runner.errors import Unreachable


@pytest.fixture
def certificate(tmp_path):
    """A file with a self-signed certificate for 127.0.0.1, and its key."""
    key, name, now = (
        ec.generate_private_key(ec.SECP256R1()),
        x509.Name.from_rfc4514_string("CN=test"),
        datetime.now(UTC),
    )
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
    address = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    signed = builder.add_extension(address, critical=False).sign(key, hashes.SHA256())
    path = tmp_path / "certificate.pem"
    private = key.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, pem.NoEncryption())
    path.write_bytes(signed.public_bytes(pem.Encoding.PEM) + private)
    return str(path)


class ServerAndProxy(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("content-type", "application/json")  # As a proxy may spell it.
        self.end_headers()
        self.wfile.write(json.dumps({"path": self.path}).encode())

    def do_CONNECT(self):
        self.server.tunnels.append(self.headers["Proxy-Authorization"])
        with socket.create_connection(("127.0.0.1", int(self.path.rpartition(":")[2]))) as far, suppress(OSError):
            self.send_response(200)
            self.end_headers()
            other = {far: self.connection, self.connection: far}
            while data := (ready := select.select(list(other), [], [])[0][0]).recv(65536):
                other[ready].sendall(data)

    def log_message(self, *args):
        pass


@contextmanager
def serving(certificate):
    with ThreadingHTTPServer(("127.0.0.1", 0), ServerAndProxy) as server:
        server.tunnels, server.address = [], f"127.0.0.1:{server.server_port}"
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def ask(user, server, **variables):
    env = {"BRANCHRUN_HOME": str(user.home), "HOME": user.env["HOME"], "GH_TOKEN": "made-up", "GH_HOST": server.address}
    with mock.patch.dict(os.environ, env | variables, clear=True):
        return Service(HOOKS, project=user.project).rest.request("GET", "/meta", "answer", "")


def test_a_server_is_trusted_only_by_its_ca(user, certificate):
    with serving(certificate) as server:
        assert ask(user, server, SSL_CERT_FILE=certificate) == {"path": "/api/v3/meta"}
        with pytest.raises(Unreachable, match="CERTIFICATE_VERIFY_FAILED"):
            ask(user, server)


@pytest.mark.parametrize(
    ("variable", "scheme"), [("HTTPS_PROXY", "http"), ("all_proxy", "http"), ("https_proxy", "https")]
)
def test_a_proxy_is_used_unless_no_proxy_names_the_host(user, certificate, variable, scheme):
    with serving(certificate) as server, serving(scheme == "https" and certificate) as proxy:
        variables = {"SSL_CERT_FILE": certificate, variable: f"{scheme}://me:word@{proxy.address}"}

        assert ask(user, server, **variables) == ask(user, server, **variables, NO_PROXY="127.0.0.1")
        assert proxy.tunnels == ["Basic bWU6d29yZA=="]
