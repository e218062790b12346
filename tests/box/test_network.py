"""What a command in the box can reach. Every server here is the test's own, on loopback."""

import socket
import threading

import pytest

from runner.box import routes
from runner.contract.hosts import is_named, is_public, parse_rule
from tests.work.bench import site

CURL = "curl -s --noproxy '' -w ' %{http_code}/%{http_connect}\\n'"


@pytest.fixture
def names(monkeypatch):
    """The runner finds every name under `.test` on loopback."""
    resolve = socket.getaddrinfo
    monkeypatch.setattr(
        socket, "getaddrinfo", lambda host, *a, **k: resolve("127.0.0.1" if host.endswith(".test") else host, *a, **k)
    )


@pytest.mark.parametrize("tunnel", ["", "--proxytunnel"])
def test_the_proxy_lets_through_what_is_listed_and_records_the_rest(either, tunnel):
    with site() as listed, site() as other:
        script = f"{CURL} {tunnel} http://{listed.address}/a?b=c http://{other.address}/; true"
        result = either.run(script, hosts=(listed.address,)).result

    assert result.output.startswith("hello 200/") and "403" in result.output
    assert ([path for path, _ in listed.requests], other.requests) == (["/a?b=c"], [])
    assert result.refused_hosts == (other.address,)


def test_an_allowed_loopback_port_is_a_plain_port_and_no_other_is(boxed):
    with site() as listed, site() as other:
        script = f"for port in {listed.port} {other.port}; do curl -s --noproxy '*' localhost:$port; echo \" $?\"; done"
        assert boxed.output(script, hosts=(listed.address,)).split() == ["hello", "0", "7"]
    assert other.requests == []


def test_an_allowed_name_with_a_port_needs_no_proxy(boxed, names):
    with site() as database:
        address = f"db.test:{database.port}"
        assert boxed.output(f"curl -s --noproxy '*' {address}", hosts=(address,)) == "hello"


def test_a_large_reply_arrives_whole(boxed):
    with site(lambda path: b"x" * 20_000_000) as server:
        assert boxed.output(f"curl -s {server.address} | wc -c", hosts=(server.address,)) == "20000000"


def test_a_deep_job_folder_still_has_its_sockets(boxed):
    boxed.folder /= "d" * 150
    with site() as server:
        assert boxed.output(f"curl -s {server.address}", hosts=(server.address,)) == "hello"


def test_a_star_is_judged_by_the_address_behind_a_name(boxed, names, monkeypatch):
    with site() as server:
        script = f"{CURL} http://public.test:{server.port}/"
        with monkeypatch.context() as patch:
            patch.setattr(routes, "_is_own", lambda family, address: False)
            assert boxed.output(script, hosts=("*",)).endswith("403/000")
            patch.setattr(routes, "is_public", lambda address: True)
            assert boxed.output(script, hosts=("*",)) == "hello 200/000"
        monkeypatch.setattr(routes, "is_public", lambda address: True)  # This machine's own public address.
        assert boxed.output(script, hosts=("*",)).endswith("403/000")


def test_a_host_header_cannot_name_another_site(boxed):
    with site() as server:
        boxed.output(f"{CURL} -H 'Host: other.test' http://{server.address}/", hosts=(server.address,))

    assert server.requests[0][1]["Host"] == server.address


def test_nonsense_sent_to_the_proxy_is_a_bad_request(boxed):
    script = "exec 3<>/dev/tcp/127.0.0.1/${HTTP_PROXY##*:}; printf 'CONNECT a:b c\\r\\n\\r\\n' >&3; head -1 <&3"

    assert boxed.output(script) == "HTTP/1.1 400 Bad Request"


def test_a_tunnel_goes_through_the_runners_own_proxy(boxed):
    heads = []

    def serve(listener):
        with listener.accept()[0] as client:
            heads.append(client.recv(4096))
            client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            client.recv(4096)
            client.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nouter")

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, args=(listener,), daemon=True).start()
        boxed.environ["HTTPS_PROXY"] = f"http://me:pw@127.0.0.1:{listener.getsockname()[1]}"
        assert boxed.output("curl -s --proxytunnel http://docs.test/", hosts=("docs.test",)) == "outer"

    assert heads[0].startswith(b"CONNECT docs.test:80 ") and b"Basic bWU6cHc=" in heads[0]


@pytest.mark.parametrize(
    ("rule", "host", "port", "allowed"),
    [
        ("example.com", "EXAMPLE.com.", 443, True),
        ("example.com", "example.com", 22, False),
        ("example.com", "www.example.com", 443, False),
        ("*.example.com", "a.b.example.com", 80, True),
        ("*.example.com", "badexample.com", 443, False),
        ("example.com:8080", "example.com", 8080, True),
        ("example.com:8080", "example.com", 443, False),
        ("[::1]:5432", "::1", 5432, True),
        ("*", "localhost", 80, False),
        ("*", "*", 80, False),
    ],
)
def test_rules(rule, host, port, allowed):
    assert is_named([parse_rule(rule)], host, port) is allowed


def test_public_addresses():
    public = ["8.8.8.8", "2606:4700::1111", "::ffff:8.8.8.8", "64:ff9b::808:808"]
    private = ["127.0.0.1", "10.1.2.3", "192.168.0.1", "169.254.1.1", "100.64.0.1", "0.0.0.0", "224.0.0.1", "::1", "::"]
    private += ["fd00::1", "fe80::1", "::ffff:127.0.0.1", "64:ff9b::a00:1", "2002:a00:1::", "::10.0.0.1"]

    assert [address for address in public + private if is_public(address)] == public
