"""The command. Private: its interface is the command line."""

import atexit
import gc
import sys

from tenfold.cli.commands import app
from tenfold.cli.guard import print_error
from tenfold.cli.streams import name_streams
from tenfold.errors import TenfoldError


def main() -> None:
    # Imports and figures make many objects and little garbage, so frequent collections would only cost time.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    name_streams()
    try:
        try:
            app(prog_name="tenfold")
        finally:
            sys.stdout.flush()
    except BrokenPipeError:
        pass
    except TenfoldError as error:  # --help and --version print before any command's guard is in place
        print_error(error)
        sys.exit(2)
