"""Process 1 of a sandbox: forwards its ports, starts the command within its bounds and passes SIGTERM on.

It is run as a script, where nothing else of branchrun can be imported. Every command waits for it to start, so it
uses the C modules behind `socket`, `signal` and `threading`, which load in a fraction of the time.
"""

import marshal
import os
import sys
import time
from _thread import allocate_lock, start_new_thread

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
    import socket
    from collections.abc import Callable
    from typing import TypeVar

    T = TypeVar("T")
else:
    import _signal as signal
    import _socket as socket

_TRIES = 200
_NEARLY = 0.98  # Of a bound. A write that is refused may leave a little, and some processes end with the command.


def patiently(start: "Callable[[], T]") -> "T":
    """Start a thread or a process. If the machine has none left, wait for the job that took them to be stopped."""
    for _ in range(_TRIES):
        try:
            return start()
        except (RuntimeError, BlockingIOError):
            time.sleep(0.1)
    return start()


def start_thread(function: "Callable[..., None]", *arguments: object) -> None:
    patiently(lambda: start_new_thread(function, arguments))


def offer_to_kernel(pid: int) -> None:
    """Make a process and its children die before the runner does, when the machine is out of memory."""
    try:
        with open(f"/proc/{pid}/oom_score_adj", "r+b", buffering=0) as file:
            raised = min(int(file.read()) + 500, 1000)
            file.seek(0)
            file.write(b"%d" % raised)
    except OSError:
        return


def relay(one: int, other: int) -> None:
    """Copy between the descriptors of two blocking sockets until both directions have ended."""
    finished = allocate_lock()
    finished.acquire()

    def copy_back() -> None:
        _copy(other, one)
        finished.release()

    start_thread(copy_back)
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
        start_thread(_connect, listener._accept()[0], path)  # type: ignore[attr-defined]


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


def _limit_processes(most: int) -> None:
    import resource

    limits = resource.getrlimit(resource.RLIMIT_NPROC)
    soft, hard = (most if limit == resource.RLIM_INFINITY else min(limit, most) for limit in limits)
    resource.setrlimit(resource.RLIMIT_NPROC, (soft, hard))


def _bound_reached(most_processes: int | None) -> bytes:
    """Return the resource that the sandbox has used up, what it took and its bound, if there is one."""
    for path in ("/tmp", "/dev/shm"):
        found = os.statvfs(path)
        size, used = found.f_blocks * found.f_frsize, (found.f_blocks - found.f_bfree) * found.f_frsize
        if used > size * _NEARLY:
            return b"scratch %d %d" % (used, size)
    count = 1  # The command itself.
    for pid in filter(str.isdigit, os.listdir("/proc")):
        try:
            count += os.stat(f"/proc/{pid}/task").st_nlink - 2
        except OSError:
            continue
    if most_processes and count > most_processes * _NEARLY:
        return b"processes %d %d" % (count, most_processes)
    return b""


def _become(argv: list[str], env: dict[str, str], most_processes: int | None) -> None:
    offer_to_kernel(os.getpid())
    if most_processes:
        _limit_processes(most_processes)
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
        argv, env, ports, most_processes = marshal.load(file)
    listeners = []
    for address, port, path in ports:
        listener = socket.SocketType()
        listener.bind((address.encode(), port))  # Text would load the IDNA codec.
        listener.listen(128)
        listeners.append((listener, path))
    os.write(ready, b"!")
    os.set_inheritable(ready, False)

    command = patiently(os.fork)
    if command == 0:
        _become(argv, env, most_processes)
    signal.signal(signal.SIGTERM, _end_all)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    for arguments in listeners:
        start_thread(_forward, *arguments)
    while True:
        ended, status = os.wait()
        if ended == command:
            code = os.waitstatus_to_exitcode(status)
            if code:
                os.write(ready, _bound_reached(most_processes))
            os._exit(code if code >= 0 else 128 - code)  # The kernel now kills whatever is left in the sandbox.


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]))
