"""Run chunks on this machine's cores, or keep a few of them in flight on any executor."""

import ctypes
import os
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

T = TypeVar("T")
Finished = Generator[tuple[np.ndarray, T], None, None]  # each chunk's datasets, with its result

_WAKE = 0.2  # seconds; on some systems a wait with no timeout is deaf to Ctrl-C

_limiting_blas = threading.Lock()


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def on_threads(
    work: Callable[[np.ndarray], T], chunks: Sequence[np.ndarray], threads: int, ordered: bool
) -> Finished[T]:
    """`work` on each chunk. Closing the generator, or an error in it, stops the threads too."""
    threads = min(threads, len(chunks))
    with single_blas_thread():
        if threads <= 1:
            yield from ((chunk, work(chunk)) for chunk in chunks)
            return
        crew, pool = _Crew(), ThreadPoolExecutor(threads, "jaxcount")
        try:
            yield from in_flight(
                lambda chunk: pool.submit(crew.run, work, chunk),
                chunks,
                lambda: (4 if ordered else 2) * threads,
                ordered,
            )
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
            crew.interrupt()


def in_flight(
    submit: Callable[[np.ndarray], Future[T]],
    chunks: Sequence[np.ndarray],
    most: Callable[[], int],
    ordered: bool = False,
) -> Finished[T]:
    """Submit each chunk once, with no more than `most()` of them out at a time."""
    pending: dict[Future[T], np.ndarray] = {}
    sent = 0
    try:
        while pending or sent < len(chunks):
            for chunk in chunks[sent : sent + max(most() - len(pending), 0)]:
                pending[submit(chunk)] = chunk
                sent += 1
            awaited = list(pending)[:1] if ordered else pending
            for future in wait(awaited, _WAKE, FIRST_COMPLETED).done:
                yield pending.pop(future), future.result()
    finally:
        for future in pending:
            future.cancel()


class _Crew:
    """Passes Ctrl-C on to the threads at work. Python gives it to the main thread alone."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._busy: set[int] = set()
        self._stopped = False

    def run(self, work: Callable[[np.ndarray], T], chunk: np.ndarray) -> T:
        try:
            with self._lock:
                if self._stopped:
                    raise KeyboardInterrupt
                self._busy.add(threading.get_ident())
            return work(chunk)
        finally:
            with self._lock:
                self._busy.discard(threading.get_ident())

    def interrupt(self) -> None:
        with self._lock:
            self._stopped = True
            for thread in self._busy:
                ctypes.pythonapi.PyThreadState_SetAsyncExc(
                    ctypes.c_ulong(thread), ctypes.py_object(KeyboardInterrupt)
                )


@contextmanager
def single_blas_thread() -> Iterator[None]:
    """The products are small, and BLAS threads would spin on the cores that the kernels need.

    The limit is process-wide, and only the thread that set it can lift it. So it belongs to one
    caller at a time, and any other leaves it alone rather than take it for the original.
    """
    with ExitStack() as held:
        if _limiting_blas.acquire(blocking=False):
            held.callback(_limiting_blas.release)
            held.enter_context(_libraries().limit(limits=1))
        yield


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")
