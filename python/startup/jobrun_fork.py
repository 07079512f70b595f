"""Turns a fork of the preloading Python into the process that a rank's command would have started."""

from __future__ import annotations

import _signal
import _socket
import contextlib
import importlib.machinery
import os
import sys
import time
import warnings
from types import TracebackType
from typing import Any

import jobrun_hurry
import jobrun_probe

# The three standard ones, and the rank's lifeline or its socket to this Python.
DESCRIPTORS = 4
HELD_FOR_RANK = {getattr(_signal, f"SIG{name}") for name in ("INT", "TERM", "QUIT", "HUP", "USR1", "USR2")}


class Request:
    """Each descriptor comes with one byte. Then follow strings that end in a zero byte, each list after its length."""

    def __init__(self, connection: _socket.socket) -> None:
        self.connection = connection
        self.descriptors: list[int] = []

    def receive(self, seconds: float) -> None:
        credentials = self.connection.getsockopt(_socket.SOL_SOCKET, _socket.SO_PEERCRED, 12)
        self.pid, user, _ = memoryview(credentials).cast("I")
        if user != os.geteuid():
            raise EOFError
        self.connection.settimeout(seconds)
        while len(self.descriptors) < DESCRIPTORS:
            _, parcels, _, _ = self.connection.recvmsg(1, _socket.CMSG_SPACE(4))
            if not parcels:
                raise EOFError
            self.descriptors.append(int.from_bytes(parcels[0][2], sys.byteorder))
        size = int.from_bytes(self._read(4), "big")
        role, count, *strings = map(os.fsdecode, self._read(size).split(b"\0")[:-1])
        self.replaces_rank = role == "rank"
        self.words = strings[: int(count)]
        self.environment = dict(item.split("=", 1) for item in strings[int(count) :])

    def _read(self, size: int) -> bytes:
        data = b""
        while len(data) < size:
            piece = self.connection.recv(size - len(data))
            if not piece:
                raise EOFError
            data += piece
        return data

    def close(self) -> None:
        for descriptor in self.descriptors:
            os.close(descriptor)
        self.connection.close()


def fork() -> int:
    with warnings.catch_warnings():
        # Of threads, which are counted elsewhere.
        warnings.simplefilter("ignore", DeprecationWarning)
        child = os.fork()
    if child == 0:
        jobrun_hurry.remove_openmp_marker()
    return child


def wait_for(child: int) -> None:
    with contextlib.suppress(ChildProcessError):
        os.waitpid(child, 0)


def fork_for_supervisor() -> bool:
    """True in the new process. Its parent exits, so that the supervisor adopts it and learns how it ends."""
    child = fork()
    if child != 0:
        wait_for(child)
        return False
    parent, is_new = os.getpid(), False
    try:
        is_new = fork() == 0
    finally:
        if not is_new:
            os._exit(0)
    while os.getppid() == parent:
        time.sleep(0.0005)
    return True


def _take_place(request: Request) -> None:
    """Until the rank has answered, it may still start cold."""
    os.setpgid(0, 0 if request.replaces_rank else os.getpgid(request.pid))
    os.sched_setaffinity(0, os.sched_getaffinity(request.pid))
    os.chdir(f"/proc/{request.pid}/cwd")
    if not request.replaces_rank:
        _signal.pthread_sigmask(_signal.SIG_BLOCK, HELD_FOR_RANK)
    request.connection.settimeout(None)
    request.connection.send(b"%d\n" % os.getpid())
    if not request.connection.recv(1):
        raise ConnectionError
    request.connection.close()


def _take_streams(request: Request) -> None:
    for number, descriptor in enumerate(request.descriptors[:3]):
        os.dup2(descriptor, number)
        os.close(descriptor)
    old: Any = sys.stdin
    new: Any = open(0, encoding=old.encoding, errors=old.errors, newline="\n", closefd=False)  # noqa: SIM115
    new.buffer.raw.name = old.name
    vars(sys).update(stdin=new, __stdin__=new)
    # Libraries have kept references to the other two.
    out: Any = sys.__stdout__
    out.reconfigure(line_buffering=not out.write_through and os.isatty(1))


def _take_environment(wanted: dict[str, str], started_with: dict[str, str]) -> None:
    """What the imports have set stays, as it would after a cold start."""
    for name in started_with.keys() - wanted.keys():
        os.environ.pop(name, None)
    os.environ.update({name: value for name, value in wanted.items() if name and started_with.get(name) != value})
    threads = wanted.get("OMP_NUM_THREADS", "")
    if "torch" in sys.modules and threads.isdigit() and threads != started_with.get("OMP_NUM_THREADS"):
        sys.modules["torch"].set_num_threads(max(1, int(threads)))


def _reseed() -> None:
    """`random` does this by itself, and CUDA's generators don't exist yet."""
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed()
    if "torch" in sys.modules:
        sys.modules["torch"].default_generator.seed()


def _execute(words: list[str]) -> None:
    """As the interpreter does with what follows its flags."""
    main = vars(sys.modules["__main__"])
    for name in [name for name in main if not name.startswith("__")]:
        del main[name]
    first_folder = {"-c": "", "-m": os.getcwd()}.get(words[0], os.path.dirname(os.path.realpath(words[0])))
    if not getattr(sys.flags, "safe_path", False):
        sys.path.insert(0, first_folder)
    importlib.invalidate_caches()
    if words[0] == "-c":
        sys.argv[:] = ["-c", *words[2:]]
        exec(compile(words[1], "<string>", "exec", dont_inherit=True), main)
    elif words[0] == "-m":
        sys.argv[:] = ["-m", *words[2:]]
        importlib.import_module("runpy")._run_module_as_main(words[1])
    else:
        sys.argv[:] = words
        path = os.path.join(os.getcwd(), words[0])
        loader = importlib.machinery.SourceFileLoader("__main__", path)
        main.update(__file__=path, __loader__=loader)
        if sys.version_info < (3, 14):
            main["__cached__"] = None
        exec(compile(loader.get_data(path), path, "exec", dont_inherit=True), main)


def _without_own_frames(frames: TracebackType | None) -> TracebackType | None:
    while frames is not None and frames.tb_frame.f_globals is globals():
        frames = frames.tb_next
    return frames


def run(request: Request, started_with: dict[str, str]) -> None:
    try:
        _take_place(request)
    except OSError:
        os._exit(1)
    _take_streams(request)
    _take_environment(request.environment, started_with)
    _reseed()
    jobrun_probe.before_init(jobrun_hurry.await_store)
    jobrun_probe.start()
    words = request.words if request.replaces_rank else [*request.words, str(request.descriptors[-1])]
    vars(sys)["orig_argv"] = words
    try:
        return _execute(words[2 if words[1] == "-u" else 1 :])
    except SystemExit as error:
        if type(error.code) is int and 0 < error.code < 256:
            jobrun_hurry.exit_status = error.code
        raise
    except BaseException as error:
        raised = error.with_traceback(_without_own_frames(error.__traceback__))
    vars(sys).update(last_exc=raised, last_type=type(raised), last_value=raised, last_traceback=raised.__traceback__)
    sys.excepthook(type(raised), raised, raised.__traceback__)
    if isinstance(raised, KeyboardInterrupt):
        # After this one the interpreter ends itself by SIGINT.
        sys.excepthook = lambda *_: None
        raise raised
    jobrun_hurry.exit_status = 1
    sys.exit(1)
