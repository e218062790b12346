"""What the proxy itself answers. Each reply is the last on its connection."""

from runner.box.routes import Route


def refusal(action: str, route: Route) -> bytes:
    message = f"this job may not {action}. Spawn it with --allow {route.name}."
    # Some clients, such as pip and npm, show the status line and not the body.
    return _reply(f"403 Forbidden ({message})", message)


def bad_request(message: str) -> bytes:
    return _reply("400 Bad Request", message)


def unreachable(error: Exception) -> bytes:
    return _reply("502 Bad Gateway", f"the server cannot be reached: {error}")


def _reply(status: str, message: str) -> bytes:
    body = f"branchrun: {message}\n".encode()
    head = f"HTTP/1.1 {status}\r\nContent-Type: text/plain\r\nContent-Length: {len(body)}\r\nConnection: close\r\n\r\n"
    return head.encode("ascii", "replace") + body
