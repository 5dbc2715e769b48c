"""A chunk's fit as a task, and what a worker needs to run one."""

import multiprocessing
import subprocess
import sys
import threading
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from jaxcount.batch.threads import single_blas_thread
from jaxcount.core.estimate import Estimates, estimate
from jaxcount.families import FAMILIES, Family
from jaxcount.observations import Observations

# Kernels are cached by the identity of their family, and every task unpickles a new copy of it.
_received: dict[str, Family] = {}

_SERVE = """
import sys
sys.path[:] = sys.argv[2:]
from jaxcount.batch.worker import serve
serve(int(sys.argv[1]))
"""


@dataclass(frozen=True, eq=False, repr=False)
class Task:
    key: str  # a built-in family's name, or a token for the caller's own
    own_family: Family | None
    observations: Observations
    start: np.ndarray | None
    ridge: np.ndarray | None
    compiled: bool

    def __call__(self) -> Estimates:
        forked = multiprocessing.get_start_method(allow_none=True) == "fork"
        return _relay(self) if forked and multiprocessing.parent_process() else self.run()

    def run(self) -> Estimates:
        own = self.own_family
        family = FAMILIES[self.key] if own is None else _received.setdefault(self.key, own)
        with single_blas_thread():
            return estimate(
                family,
                self.observations,
                start=self.start,
                ridge=self.ridge,
                compiled=self.compiled,
            )


def _relay(task: Task) -> Estimates:
    """Run a task in a fresh interpreter. JAX hangs in a fork of a process that has used it."""
    process, connection = _fresh_interpreter(threading.get_ident())
    try:
        connection.send(task)
        answer = connection.recv()
    except BaseException:
        process.kill()
        _fresh_interpreter.cache_clear()
        raise
    if isinstance(answer, Exception):
        raise answer
    return answer


@cache
def _fresh_interpreter(thread: int) -> tuple[subprocess.Popen, Any]:
    # The spawn start method would run the caller's script again, which may have no main guard.
    ours, theirs = multiprocessing.Pipe()
    with theirs:
        command = [sys.executable, "-c", _SERVE, str(theirs.fileno()), *sys.path]
        return subprocess.Popen(command, pass_fds=[theirs.fileno()], start_new_session=True), ours


def serve(descriptor: int) -> None:
    """Answer `_relay` until its process ends."""
    from multiprocessing.connection import Connection

    with Connection(descriptor) as connection:
        try:
            while True:
                connection.send(_answer(connection))
        except (EOFError, ConnectionError):
            return


def _answer(connection: Any) -> Estimates | Exception:
    try:
        task = connection.recv()
    except (AttributeError, ImportError) as error:
        return ValueError(
            f"A forked worker cannot import the family ({error}). Define it in a module, or give "
            "the pool mp_context=multiprocessing.get_context('spawn')."
        )
    try:
        return task.run()
    except Exception as error:
        return error
