"""A thread in a rank that uses torch.distributed. It answers its agent's questions, and tells it of long waits."""

from __future__ import annotations

import _thread
import atexit
import contextlib
import dis
import faulthandler
import functools
import json
import os
import select
import signal
import sys
import threading
import time
import traceback
from types import CodeType, FrameType
from typing import Any

import jobrun_recorder

TICK_SECONDS = 0.5
# Reading the recorder's entries holds the GIL for milliseconds, so shorter waits aren't looked into.
LEAST_SECONDS = 1.0
MOST_FRAMES = 100
# In these files a thread stands still only while it waits for other ranks.
WAITING_FILES = (
    "/torch/distributed/distributed_c10d.py",
    "/torch/distributed/rendezvous.py",
    "/torch/distributed/utils.py",
    "/torch/nn/parallel/distributed.py",
)
PEER_ARGUMENTS = {"recv": "src", "send": "dst"}
# Of a core. Below this, a process computes nothing.
IDLE_SHARE = 0.1

# Innermost first, each with its line.
Stack = list[tuple[FrameType, int]]


@functools.lru_cache(maxsize=64)
def _calls_wait(code: CodeType, offset: int) -> bool:
    loaded = [step.argval for step in dis.get_instructions(code) if step.offset < offset and "LOAD_" in step.opname]
    return loaded[-1:] == ["wait"] and loaded[-2:-1] != ["os"]


def _is_in_wait(frame: FrameType) -> bool:
    """Work.wait() is native, so the innermost frame is its caller's. With NCCL it doesn't block."""
    if "wait" not in frame.f_code.co_names or sys.modules["torch"].cuda.is_initialized():
        return False
    return _calls_wait(frame.f_code, frame.f_lasti)


def _call_in(stack: Stack) -> dict[str, Any]:
    """The function of torch.distributed that the stack is in, as its caller knows it."""
    found: dict[str, Any] = {}
    if stack and stack[0][0].f_code.co_filename.endswith(WAITING_FILES):
        found["call"] = "DistributedDataParallel"
        for frame, _ in stack:
            name = frame.f_code.co_name
            if frame.f_code.co_filename.endswith(WAITING_FILES[0]) and not name.startswith("_"):
                found["call"] = f"{name}()"
                peer = frame.f_locals.get(PEER_ARGUMENTS[name]) if name in PEER_ARGUMENTS else None
                if type(peer) is int and peer >= 0:
                    found["peer"] = peer
    elif stack and _is_in_wait(stack[0][0]):
        found["call"] = "wait()"
    return found


def _is_waiting(look: dict[str, Any]) -> bool:
    return "call" in look or any(call.get("is_pending") for group in look.get("groups", ()) for call in group["calls"])


class _Watcher:
    def __init__(self, descriptor: int, c10d: Any) -> None:
        self.descriptor, self.c10d, self.pid = descriptor, c10d, os.getpid()
        self.place = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
        self.trainer = threading.get_ident()
        self.turn, self.has_finished = threading.Lock(), False
        self.ticked_at, self.used_cpu, self.is_idle = time.monotonic(), time.process_time(), False
        self.position: object = None
        # At that position: for how long, and whether that is a wait, once it was looked into.
        self.seconds = 0.0
        self.is_waiting: bool | None = None

    def send(self, message: dict[str, Any]) -> None:
        with contextlib.suppress(BlockingIOError):
            os.write(self.descriptor, f"\n{json.dumps(message)}\n".encode())

    def frame(self) -> FrameType | None:
        """Of the thread that called init_process_group, or of the main one if that has ended."""
        frames = sys._current_frames()
        return frames.get(self.trainer) or frames.get(threading.main_thread().ident or 0)

    def stack(self) -> Stack:
        frame = self.frame()
        return list(traceback.walk_stack(frame)) if frame else []

    def ask_torch(self, question: Any, *arguments: object) -> Any:
        """None where a private API has changed, or the script has numbered its ranks in its own way."""
        with contextlib.suppress(Exception):
            if self.c10d.is_initialized() and (self.c10d.get_rank(), self.c10d.get_world_size()) == self.place:
                return question(*arguments)

    def look(self, stack: Stack) -> dict[str, Any]:
        look = _call_in(stack)
        if look.get("call") == "wait()" and not self.ask_torch(jobrun_recorder.sequence_numbers, self.c10d):
            # It may be a loop that goes on.
            del look["call"]
        may_wait = "call" in look or bool(stack) and "/torch/" in stack[0][0].f_code.co_filename
        look = {**(self.ask_torch(jobrun_recorder.read, self.c10d, may_wait) or {}), **look}
        # Without a recorder, only idleness tells DDP's wait from the backward pass itself.
        if "groups" not in look and self.is_idle and stack and "/torch/autograd/" in stack[0][0].f_code.co_filename:
            look["call"] = "backward()"
        look["stack"] = [
            f"{frame.f_code.co_filename}:{line}: in {frame.f_code.co_name}".encode(errors="replace").decode()
            for frame, line in stack[:MOST_FRAMES]
        ]
        return {**look, "kind": "look", "has_joined": self.c10d.is_initialized(), "waited": self.seconds}

    def has_moved(self) -> bool:
        frame, counters = self.frame(), self.ask_torch(jobrun_recorder.counters)
        # A loop over wait() keeps its frame, and gloo's recorder counts no send or recv.
        numbers = frame and _is_in_wait(frame) and self.ask_torch(jobrun_recorder.sequence_numbers, self.c10d)
        earlier, self.position = self.position, (id(frame), frame and frame.f_lasti, counters, numbers)
        if frame and "/torch/" in frame.f_code.co_filename and frame.f_trace_lines:
            # A new frame may have the last one's address, and keeping that one would keep its tensors. So it is marked.
            frame.f_trace_lines = False
            return True
        return self.position != earlier

    def tick(self) -> None:
        now, used_cpu = time.monotonic(), time.process_time()
        passed = now - self.ticked_at
        self.is_idle = used_cpu - self.used_cpu < IDLE_SHARE * passed
        self.ticked_at, self.used_cpu = now, used_cpu
        if self.has_moved():
            self.seconds, self.is_waiting = 0.0, None
            return
        # Time that this process spent suspended is no wait.
        self.seconds += min(passed, 2 * TICK_SECONDS)
        if self.is_waiting is None and self.seconds >= LEAST_SECONDS:
            look = self.look(self.stack())
            self.is_waiting = _is_waiting(look)
            if self.is_waiting:
                self.send({**look, "occasion": "wait"})
        if self.is_waiting:
            self.send({"kind": "waiting", "seconds": self.seconds})

    def run(self) -> None:
        questions = select.poll()
        questions.register(self.descriptor, select.POLLIN)
        # Whatever goes wrong here is not the script's concern; its agent then asks by signal.
        with contextlib.suppress(Exception):
            while True:
                is_asked = questions.poll(1000 * max(0, self.ticked_at + TICK_SECONDS - time.monotonic()))
                with self.turn:
                    if self.has_finished or is_asked and not os.read(self.descriptor, 1024):
                        return
                    if not is_asked:
                        self.tick()
                        continue
                    if self.has_moved():
                        self.seconds, self.is_waiting = 0.0, None
                    self.send({**self.look(self.stack()), "occasion": "question"})

    def finish(self) -> None:
        """The thread must not be inside PyTorch when the interpreter shuts down."""
        if os.getpid() != self.pid:
            return
        with self.turn, contextlib.suppress(Exception):
            self.has_finished = True
            raised = getattr(sys, "last_traceback", None)
            if raised is None:
                self.send({"kind": "finished"})
            else:
                self.send({**self.look(list(traceback.walk_tb(raised))[::-1]), "occasion": "error"})


def start(descriptor: int, c10d: Any) -> None:
    with contextlib.suppress(KeyError, ValueError, RuntimeError):
        watcher = _Watcher(descriptor, c10d)
        jobrun_recorder.turn_on(c10d)
        if not faulthandler.is_enabled():
            # Gloo aborts, from a thread of its own, when a message is too long.
            faulthandler.enable(descriptor, all_threads=True)
        # The thread inherits this, so that signals still interrupt the script's own waits.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        try:
            # Not `threading`, whose list of threads is the script's.
            _thread.start_new_thread(watcher.run, ())
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        atexit.register(watcher.finish)
        watcher.send({"kind": "watching"})
