"""Keeping `os.fork` out of the middle of our work, so that a child inherits no held lock or open transaction."""

# Their fork hooks take locks that our work may need, so they must be registered before ours.
import concurrent.futures.thread  # noqa: F401
import logging  # noqa: F401
import os
import threading
import types
from collections.abc import Callable, Coroutine, Generator
from typing import Any, TypeVar

T = TypeVar("T")


class _Postponement:
    """While any other thread is inside this context, a fork waits. It can be nested."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._depths: dict[int, int] = {}  # by thread
        self._forking: int | None = None
        self.before_fork: list[Callable[[], None]] = []  # called once no other thread is inside

    def __enter__(self) -> None:
        thread = threading.get_ident()
        with self._changed:
            while thread not in self._depths and self._forking not in (None, thread):
                self._changed.wait()
            self._depths[thread] = self._depths.get(thread, 0) + 1

    def __exit__(self, *exception: object) -> None:
        thread = threading.get_ident()
        with self._changed:
            self._depths[thread] -= 1
            if not self._depths[thread]:
                del self._depths[thread]
                self._changed.notify_all()

    def _begin_fork(self) -> None:
        thread = threading.get_ident()
        with self._changed:
            depth = self._depths.pop(thread, 0)  # or two threads that fork from inside would wait for each other
            self._changed.notify_all()
            try:
                self._changed.wait_for(lambda: self._forking is None)
                self._forking = thread
                self._changed.wait_for(lambda: not self._depths)
            finally:
                if depth:
                    self._depths[thread] = depth
        for prepare in self.before_fork:
            prepare()

    def _end_fork_in_parent(self) -> None:
        with self._changed:
            self._forking = None
            self._changed.notify_all()

    def _end_fork_in_child(self) -> None:
        self._changed, self._forking = threading.Condition(), None


postponed = _Postponement()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=postponed._begin_fork,
        after_in_parent=postponed._end_fork_in_parent,
        after_in_child=postponed._end_fork_in_child,
    )


class ForkSafeLock:
    """A lock that no other thread holds when the process forks."""

    def __init__(self) -> None:
        self._lock = threading.Lock()

    def __enter__(self) -> None:
        postponed.__enter__()
        try:
            self._lock.acquire()
        except BaseException:
            postponed.__exit__()
            raise

    def __exit__(self, *exception: object) -> None:
        self._lock.release()
        postponed.__exit__()


@types.coroutine
def forking_only_at_waits(work: Coroutine[Any, Any, T]) -> Generator[Any, Any, T]:
    """Await `work`, and postpone a fork while it runs. For code that imports lazily, and so holds import locks."""
    resume: Callable[[Any], Any] = work.send
    value = None
    while True:
        try:
            with postponed:
                awaited = resume(value)
        except StopIteration as finished:
            result: T = finished.value
            return result
        try:
            resume, value = work.send, (yield awaited)
        except BaseException as error:
            resume, value = work.throw, error
