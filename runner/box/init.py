"""Process 1 of a sandbox: forwards its ports, starts the command and passes SIGTERM on.

It is run as a script, where nothing else of branchrun can be imported. Every command waits for it to start, so it
uses the C modules behind `socket`, `signal` and `threading`, which load in a fraction of the time.
"""

import marshal
import os
import sys
from _thread import allocate_lock, start_new_thread

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
    import socket
else:
    import _signal as signal
    import _socket as socket


def relay(one: int, other: int) -> None:
    """Copy between the descriptors of two blocking sockets until both directions have ended."""
    finished = allocate_lock()
    finished.acquire()

    def copy_back() -> None:
        _copy(other, one)
        finished.release()

    start_new_thread(copy_back, ())
    _copy(one, other)
    finished.acquire()


def _copy(source: int, target: int) -> None:
    how = socket.SHUT_WR
    try:
        while data := os.read(source, 1 << 16):
            while data:
                data = data[os.write(target, data) :]
    except OSError:
        how = socket.SHUT_RDWR  # Wakes the other direction too.
    try:
        socket.SocketType(fileno=os.dup(target)).shutdown(how)
    except OSError:
        return


def _forward(listener: "socket.SocketType", path: str) -> None:
    while True:
        start_new_thread(_connect, (listener._accept()[0], path))  # type: ignore[attr-defined]


def _connect(descriptor: int, path: str) -> None:
    client = socket.SocketType(fileno=descriptor)
    client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Or each request on a kept connection waits 40 ms.
    outside = socket.SocketType(socket.AF_UNIX)
    if outside.connect_ex(path) == 0:
        relay(client.fileno(), outside.fileno())


def _end_all(number: int, frame: object) -> None:
    try:
        os.kill(-1, signal.SIGTERM)
    except ProcessLookupError:
        return


def _become(argv: list[str], env: dict[str, str]) -> None:
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and that would be inherited.
        signal.signal(number, signal.SIG_DFL)
    try:
        os.makedirs(env["PWD"], exist_ok=True)  # Git keeps no empty folder.
        os.chdir(env["PWD"])
        os.execvpe(argv[0], argv, env)
    except OSError as error:
        os.write(2, os.fsencode(f"{argv[0]}: {error.strerror}\n"))
        os._exit(127 if isinstance(error, FileNotFoundError) else 126)


def main(orders: int, ready: int) -> None:
    with open(orders, "rb") as file:
        argv, env, ports = marshal.load(file)
    listeners = []
    for address, port, path in ports:
        listener = socket.SocketType()
        listener.bind((address.encode(), port))  # Text would load the IDNA codec.
        listener.listen(128)
        listeners.append((listener, path))
    os.write(ready, b"!")
    os.close(ready)

    command = os.fork()
    if command == 0:
        _become(argv, env)
    signal.signal(signal.SIGTERM, _end_all)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    for arguments in listeners:
        start_new_thread(_forward, arguments)
    while True:
        ended, status = os.wait()
        if ended == command:
            code = os.waitstatus_to_exitcode(status)
            os._exit(code if code >= 0 else 128 - code)  # The kernel now kills whatever is left in the sandbox.


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]))
