"""The `jaxcount` command. Nothing heavy is imported until the arguments are known to be good."""

import atexit
import gc
import os
import sys
import warnings
from collections.abc import Sequence

from jaxcount.cli.messages import Exit, describe, say
from jaxcount.cli.parser import parse

__all__ = ["main"]


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit code. With no `argv`, the process is the command's own."""
    try:
        arguments = parse(argv)
    except SystemExit as stop:
        return int(stop.code or 0)
    try:
        if argv is None:
            _start_process(cache=not arguments.no_cache)
        from jaxcount.cli.commands import COMMANDS

        with warnings.catch_warnings():
            warnings.filterwarnings("always", category=UserWarning, module="jaxcount")
            warnings.showwarning = lambda message, *_, **__: say("note", describe(message))
            return COMMANDS[arguments.command](arguments)
    except BrokenPipeError:  # the reader, such as `head`, has all that it wants
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return Exit.PIPE_CLOSED
    except (ValueError, OSError, ModuleNotFoundError, MemoryError) as error:
        say("error", describe(error))
        return Exit.REFUSED
    except KeyboardInterrupt:
        say("error", "Interrupted.")
        return Exit.INTERRUPTED


def _start_process(*, cache: bool) -> None:
    # Imports make many objects and free none, so collecting among them, or at exit, is wasted.
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)
    if cache:
        from jaxcount.batch.cache import enable_compilation_cache

        try:
            enable_compilation_cache()
        except (OSError, RuntimeError) as error:  # the latter where there is no home folder
            say("note", f"Running without the compilation cache. {describe(error)}")
