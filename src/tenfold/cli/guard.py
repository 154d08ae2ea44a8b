"""Running a command so that errors are one message, and a signal always stops it at once."""

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import wraps
from typing import ParamSpec

import typer

from tenfold.errors import TenfoldError, printable
from tenfold.findings import collecting
from tenfold.store.atomic import abandoning_writes

Arguments = ParamSpec("Arguments")

_LAST_WORDS = {"SIGINT": "interrupted", "SIGTERM": "terminated", "SIGHUP": "hung up", "SIGQUIT": "quit"}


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
                    try:
                        command(*arguments, **options)
                    except typer.Exit as verdict:  # its status comes after the notices
                        failures.append(verdict)
                sys.stdout.flush()
                for finding in findings:
                    label = "note" if finding.quiet else "warning"
                    print(f"{label}: {printable(finding.message)}", file=sys.stderr)
            except BaseException as error:
                failures.append(error)

        for stream in (sys.stdout, sys.stderr):
            if hasattr(stream, "reconfigure"):  # a name that the terminal cannot show must not be an error
                stream.reconfigure(errors="backslashreplace")
        thread = threading.Thread(target=work, daemon=True)
        with _stopping_on_signals():
            thread.start()
            while thread.is_alive():
                thread.join(0.1)
        if failures:
            _fail(failures[-1])

    return run


def print_error(error: TenfoldError) -> None:
    with suppress(TenfoldError, OSError):  # if standard error fails too, the exit status is all that is left
        print("error:", "\n".join(map(printable, str(error).split("\n"))), file=sys.stderr, flush=True)


@contextmanager
def _stopping_on_signals() -> Iterator[None]:
    with ExitStack() as stack:
        for number in signal.Signals:
            # A signal that is ignored, as under nohup, stays so.
            wanted = number.name in _LAST_WORDS and signal.getsignal(number) not in (signal.SIG_IGN, None)
            if wanted and threading.current_thread() is threading.main_thread():
                stack.callback(signal.signal, number, signal.signal(number, _stop))
        yield


def _stop(number: int, _: object) -> None:
    with abandoning_writes():
        show_cursor = "\x1b[?25h" if os.isatty(2) else ""
        with suppress(OSError):  # after a hang-up, the terminal is gone
            os.write(2, f"{show_cursor}\n{_LAST_WORDS[signal.Signals(number).name]}\n".encode())
        os._exit(128 + number)  # a normal exit would wait for compiled code on other threads


def _fail(error: BaseException) -> None:
    if isinstance(error, BrokenPipeError):  # the reader, such as `head`, has all that it wants
        raise typer.Exit(0)
    if isinstance(error, MemoryError) and not isinstance(error, TenfoldError):
        error = TenfoldError("There is not enough memory. Use fewer rows, columns or --jobs.")
    if not isinstance(error, TenfoldError):
        raise error
    print_error(error)
    raise typer.Exit(2)
