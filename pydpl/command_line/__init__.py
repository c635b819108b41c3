"""The `pydpl` command."""

import argparse
import sys
from collections.abc import Sequence

from ..policies.support.errors import Error
from .info import show_info


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    parser = argparse.ArgumentParser(prog="pydpl", description="Parallel algorithms on CPUs and GPUs.")
    commands = parser.add_subparsers(required=True, dest="command")
    summary = "list the devices, and try a scan between every pair of places; the status is 1 if one goes wrong"
    commands.add_parser("info", help=summary, description=summary)
    parser.parse_args(arguments)
    try:
        return 0 if show_info() else 1
    except (Error, ValueError) as error:  # A setting in the environment may be invalid.
        print(f"pydpl: {error}", file=sys.stderr)
        return 1
