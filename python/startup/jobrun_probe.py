"""Lets a rank's agent look into this Python. The other side is agent/probe.lua.

One connection carries lines of JSON, and the stacks that faulthandler writes. All Pythons below a rank run this, so it
imports only what is built in, and starts a thread only in the one that calls init_process_group.
"""

import _signal
import faulthandler
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType

    Action = Callable[[FrameType], None]

VARIABLE = "JOBRUN_INSPECT"
C10D = "torch.distributed.distributed_c10d"
# init_process_group calls it before it waits for anyone, and it returns at once: so no traceback shows our frame.
EARLY_CALL = "_check_valid_timeout"
# Ignored by default, so it harms no process that has lost the handler.
STACK_SIGNAL = _signal.SIGURG

_descriptor = -1


def _is_worker() -> bool:
    """Of a DataLoader, or any other that multiprocessing has spawned."""
    with open("/proc/self/cmdline", "rb") as file:
        return b"\0-c\0from multiprocessing." in file.read()


def _connect(name: str) -> int:
    import _socket

    connection = _socket.socket(_socket.AF_UNIX, _socket.SOCK_STREAM)
    try:
        connection.setblocking(False)
        connection.connect("\0" + name[1:])
        connection.send(b'{"kind": "hello", "rank": %d}\n' % int(os.environ["RANK"]))
        return connection.detach()
    finally:
        connection.close()


def _leave_to_parent() -> None:
    global _descriptor
    if _descriptor >= 0:
        faulthandler.unregister(STACK_SIGNAL)
        # Crashes may still be written there, so its number must not pass to another file.
        nowhere = os.open(os.devnull, os.O_WRONLY)
        os.dup2(nowhere, _descriptor, inheritable=False)
        os.close(nowhere)
        _descriptor = -1


def _start_watcher(_: object) -> None:
    if _descriptor < 0:
        return
    folder = os.path.dirname(__file__)
    # Its children are no trainers.
    os.environ.pop(VARIABLE, None)
    if "PYTHONPATH" in os.environ:
        os.environ["PYTHONPATH"] = ":".join(entry for entry in os.environ["PYTHONPATH"].split(":") if entry != folder)
    sys.path.insert(0, folder)
    try:
        import jobrun_watcher
    except ImportError:
        return
    finally:
        sys.path.remove(folder)
    jobrun_watcher.start(_descriptor, sys.modules[C10D])


class _TorchFinder:
    """Finds nothing. Being asked for each module, it sees when torch.distributed has been imported."""

    def __init__(self, action: "Action") -> None:
        self.action, self.is_done = action, False

    def find_spec(self, *_: object, **__: object) -> None:
        c10d = sys.modules.get(C10D)
        if self.is_done or not hasattr(c10d, "init_process_group"):
            return
        self.is_done = True
        original = getattr(c10d, EARLY_CALL, None)
        if original is None:
            return self.action(sys._getframe())

        def first_call(*arguments: object, **keywords: object) -> object:
            caller = sys._getframe(1)
            while caller.f_back and caller.f_globals is globals():
                caller = caller.f_back
            setattr(c10d, EARLY_CALL, original)
            self.action(caller)
            return original(*arguments, **keywords)

        setattr(c10d, EARLY_CALL, first_call)


def before_init(action: "Action") -> None:
    """Has it called with the frame of the first init_process_group, in a job of several ranks."""
    if os.environ.get("WORLD_SIZE", "1") != "1":
        finder = _TorchFinder(action)
        sys.meta_path.insert(0, finder)
        finder.find_spec()


def start() -> None:
    global _descriptor
    try:
        if _descriptor >= 0 or _is_worker():
            return
        _descriptor = _connect(os.environ[VARIABLE])
    except (KeyError, ValueError, OSError):
        return
    # Other threads' frames can't be read safely while they run.
    faulthandler.register(STACK_SIGNAL, _descriptor, all_threads=False)
    os.register_at_fork(after_in_child=_leave_to_parent)
    before_init(_start_watcher)
