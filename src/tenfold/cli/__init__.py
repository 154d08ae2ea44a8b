"""The command. Private: its interface is the command line."""

from tenfold.cli.commands import app


def main() -> None:
    app(prog_name="tenfold")
