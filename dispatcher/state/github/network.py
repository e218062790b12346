"""The way to GitHub for urllib, which ghapi sends through: this machine's proxy and its CAs."""

import os
import socket
import ssl
import sys
import urllib.request
from http.client import HTTPResponse, HTTPSConnection
from typing import Any
from urllib.parse import urlsplit


def opener_for(api_url: str) -> urllib.request.OpenerDirector:
    """Return an opener that sends a request once and returns the reply, whatever its status."""
    scheme, proxies = urlsplit(api_url).scheme, urllib.request.getproxies()
    proxy = proxies.get(scheme) or proxies.get("all")
    opener = urllib.request.OpenerDirector()
    if proxy:
        opener.add_handler(urllib.request.ProxyHandler({scheme: proxy}))
    opener.add_handler(urllib.request.HTTPHandler())
    opener.add_handler(urllib.request.UnknownHandler())
    has_tls_proxy = urlsplit(proxy or "").scheme == "https"
    if scheme == "https" or has_tls_proxy:  # Loading the CAs takes longer than a request.
        opener.add_handler(_Https(_trusted(), has_tls_proxy))
    return opener


def _trusted() -> ssl.SSLContext:
    is_named = os.environ.get("SSL_CERT_FILE") or os.environ.get("SSL_CERT_DIR")
    if is_named or (sys.platform == "linux" and ssl.get_default_verify_paths().cafile):
        return ssl.create_default_context()
    import truststore  # It knows the keychain of macOS, and where a Linux keeps what this Python has not found.

    return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


class _Https(urllib.request.HTTPSHandler):
    def __init__(self, context: ssl.SSLContext, has_tls_proxy: bool) -> None:
        super().__init__(context=context)
        self._trusted = context
        self._has_tls_proxy = has_tls_proxy

    def https_open(self, request: urllib.request.Request) -> HTTPResponse:
        if self._has_tls_proxy:
            return self.do_open(_TlsTunnel, request, context=self._trusted)
        return super().https_open(request)


class _TlsTunnel(HTTPSConnection):
    """A connection through an `https://` proxy, to which urllib alone would speak in the clear."""

    def connect(self: Any) -> None:
        from urllib3.util.ssltransport import SSLTransport

        plain = socket.create_connection((self.host, self.port), self.timeout)
        self.sock = self._context.wrap_socket(plain, server_hostname=self.host)
        if self._tunnel_host:  # NO_PROXY has not sent us straight to the server.
            self._tunnel()
            self.sock = SSLTransport(self.sock, self._context, server_hostname=self._tunnel_host)
