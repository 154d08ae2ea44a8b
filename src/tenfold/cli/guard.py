"""Running a command so that errors are one message, and Ctrl-C always stops it at once."""

import os
import sys
import threading
from collections.abc import Callable
from functools import wraps
from typing import ParamSpec

import typer

from tenfold.errors import TenfoldError
from tenfold.findings import collecting
from tenfold.store.atomic import discard_unfinished

Arguments = ParamSpec("Arguments")


def guarded(command: Callable[Arguments, None]) -> Callable[Arguments, None]:
    """Run the command on a thread of its own, and print the findings that it leaves as notices.

    Python handles a signal only between the main thread's bytecodes, so that thread must not be
    the one inside a long matrix product or the compiler.
    """

    @wraps(command)
    def run(*arguments: Arguments.args, **options: Arguments.kwargs) -> None:
        failures: list[BaseException] = []

        def work() -> None:
            try:
                with collecting() as findings:
                    command(*arguments, **options)
                sys.stdout.flush()
                for finding in findings:
                    print(f"{'note' if finding.quiet else 'warning'}: {finding.message}", file=sys.stderr)
            except BaseException as error:
                failures.append(error)

        for stream in (sys.stdout, sys.stderr):
            if hasattr(stream, "reconfigure"):  # a name that the terminal cannot show must not be an error
                stream.reconfigure(errors="backslashreplace")
        thread = threading.Thread(target=work, daemon=True)
        try:
            thread.start()
            while thread.is_alive():
                thread.join(0.1)
        except KeyboardInterrupt:
            discard_unfinished()
            show_cursor = "\x1b[?25h" if sys.stderr.isatty() else ""
            os.write(2, f"{show_cursor}\ninterrupted\n".encode())
            os._exit(130)  # a normal exit would wait for compiled code on other threads
        if failures:
            _fail(failures[0])

    return run


def _fail(error: BaseException) -> None:
    if isinstance(error, BrokenPipeError):  # the reader, such as `head`, has all that it wants
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise typer.Exit(0)
    if isinstance(error, MemoryError) and not isinstance(error, TenfoldError):
        error = TenfoldError("There is not enough memory. Use fewer rows, columns or --jobs.")
    if not isinstance(error, TenfoldError):
        raise error
    print(f"error: {error}", file=sys.stderr)
    raise typer.Exit(2)
