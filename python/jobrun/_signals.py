"""Signals in a Lua rank's Python. The rank decides what a user's signal means, and interrupts Python with another."""

from __future__ import annotations

import os
import signal
import sys
import threading
from collections.abc import Callable
from types import FrameType
from typing import Any

from ._errors import Interrupted

FROM_USERS = (signal.SIGINT, signal.SIGTERM, signal.SIGQUIT, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)
SECONDS_TO_RETRY = 0.05

# Whether the main thread is in a call that an interrupt would end.
is_interruptible = False
_is_pending = False
_has_raised = False
_was_swallowed = False
_rank_pid = 0
_acknowledge: Callable[[], None]
_replaced: dict[int, Any] = {}


def _pass_to_rank(number: int, frame: FrameType | None) -> None:
    os.kill(_rank_pid, number)


def raise_once(reason: str) -> None:
    """A second exception would cut short the `finally` that the first one has reached."""
    global _has_raised
    if not _has_raised and threading.current_thread() is threading.main_thread():
        _has_raised = True
        raise Interrupted(reason)


def run_own_handler() -> bool:
    """Runs the program's handler of SIGTERM, if it has one."""
    if signal.getsignal(signal.SIGTERM) in (_pass_to_rank, signal.SIG_DFL, signal.SIG_IGN):
        return False
    signal.raise_signal(signal.SIGTERM)
    return True


def deliver() -> None:
    """Acts on an interrupt that has come, if this is the time for it."""
    global _is_pending, _was_swallowed
    if _is_pending and is_interruptible and not postponed.is_active:
        if not _was_swallowed:
            _acknowledge()
        _is_pending = _was_swallowed = False
        if not run_own_handler():
            raise_once("the job is ending")


def is_pending() -> bool:
    return _is_pending


class _Postponement:
    """Keeps the interrupt out of an exchange with the rank, which ends that exchange itself when it is interrupted."""

    is_active = False

    def __enter__(self) -> None:
        self.is_active = threading.current_thread() is threading.main_thread()

    def __exit__(self, *_: object) -> None:
        if self.is_active:
            self.is_active = False
            deliver()


postponed = _Postponement()


def _restore() -> None:
    """In a forked child, which its parent must be able to end with SIGTERM."""
    for number, handler in _replaced.items():
        if signal.getsignal(number) is _pass_to_rank:
            signal.signal(number, handler)


def _retry_when_swallowed(interrupt: int) -> None:
    """Python drops an exception in __del__, where a DataLoader's iterator waits for its workers."""
    show, main = sys.unraisablehook, threading.get_ident()

    def on_unraisable(unraisable: Any) -> None:
        global _has_raised, _was_swallowed
        if not isinstance(unraisable.exc_value, Interrupted):
            show(unraisable)
            return
        _has_raised, _was_swallowed = False, True
        timer = threading.Timer(SECONDS_TO_RETRY, signal.pthread_kill, (main, interrupt))
        timer.daemon = True
        timer.start()

    sys.unraisablehook = on_unraisable


def take_over(rank_pid: int, interrupt: int, acknowledge: Callable[[], None]) -> None:
    global _rank_pid, _acknowledge

    def on_interrupt(number: int, frame: FrameType | None) -> None:
        global _is_pending
        _is_pending = True
        deliver()

    _rank_pid, _acknowledge = rank_pid, acknowledge
    for number in FROM_USERS:
        if signal.getsignal(number) != signal.SIG_IGN:
            _replaced[number] = signal.signal(number, _pass_to_rank)
    signal.signal(interrupt, on_interrupt)
    _retry_when_swallowed(interrupt)
    # The rank has held them back since the start.
    signal.pthread_sigmask(signal.SIG_UNBLOCK, FROM_USERS)
    # Held across a fork, or a child that is ended at once would ask the job to stop.
    masks = threading.local()

    def hold() -> None:
        masks.before = signal.pthread_sigmask(signal.SIG_BLOCK, FROM_USERS)

    def release() -> None:
        signal.pthread_sigmask(signal.SIG_SETMASK, masks.before)

    os.register_at_fork(after_in_child=_restore)
    os.register_at_fork(before=hold, after_in_parent=release, after_in_child=release)
