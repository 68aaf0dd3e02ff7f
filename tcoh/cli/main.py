"""Picks the subcommand, and turns errors into messages and exit codes."""

import importlib
import importlib.metadata
import os
import sys
from collections.abc import Sequence

from tcoh.errors import InputError, unknown_choice

COMMANDS = {
    "run": "run an experiment from a config",
    "configs": "list the configs",
}


def main(arguments: Sequence[str] | None = None) -> int:
    """Returns the exit code: 0, 2 for bad input, 1 for a failure of the system, 130 after Ctrl-C."""
    command, *rest = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    try:
        if command in ("-h", "--help", "help"):
            listing = "".join(f"  {name:10}{purpose}\n" for name, purpose in COMMANDS.items())
            print(f"usage: tcoh COMMAND [--help]\n\n{listing}", end="")
        elif command == "--version":
            print(importlib.metadata.version("tcoh"))
        elif command in COMMANDS:
            importlib.import_module(f"tcoh.cli.{command}").main(rest)
        else:
            raise unknown_choice("command", command, COMMANDS)
        sys.stdout.flush()
    except InputError as error:
        print(f"tcoh: {error}", file=sys.stderr)
        return 2
    except BrokenPipeError:  # The reader, such as `head`, has had enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except OSError as error:
        print(f"tcoh: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("tcoh: interrupted", file=sys.stderr)
        return 130
    return 0
