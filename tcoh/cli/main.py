"""Picks the subcommand, and turns errors into messages and exit codes."""

import importlib
import importlib.metadata
import io
import os
import sys
from collections.abc import Sequence

from tcoh.cli.shutdown import discard_output
from tcoh.errors import InputError, Stopped, unknown_choice
from tcoh.io.addresses import hide_passwords
from tcoh.io.cores import limit_threads

COMMANDS = {
    "run": "run an experiment from a config",
    "configs": "list the configs",
    "report": "redraw and compare finished experiments",
    "pictures": "draw an HTM's filters and groups, and sample sequences",
    "fit": "make a model from labelled videos or images, or from words",
    "review": "teach a model in a browser, and see what it has learned",
    "tune": "improve a model from unlabelled videos",
    "distil": "teach a small, fast network what a model knows",
    "move": "move a model to another backbone, with all its labels",
    "undo": "list a model's last changes, or take them back",
    "redo": "bring back what undo took back",
    "pack": "put the backbone's weights into a model's file",
    "export": "write a model as one ONNX file, which runs without JAX or tcoh",
    "predict": "label the frames of videos or images, as CSV",
    "evaluate": "score a model on labelled videos or images, as JSON",
    "compare": "list the segments on which two models differ",
    "watch": "predict and learn from a file, a pipe or any number of cameras",
    "retire": "remove a watch's sensors from a broker and from Home Assistant",
    "cameras": "list the cameras that watch can use",
    "timeline": "draw a video's cuts, labels and confidence",
    "samples": "write rendered videos to try these commands on",
}


def main(arguments: Sequence[str] | None = None) -> int:
    """Returns the exit code: 2 for bad input, 1 for a failure of the system, or 128 plus a signal's."""
    command, *rest = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # JAX would take 75 % of a GPU at once.
    sys.stdout = sys.stdout or io.StringIO()  # It is None when the shell has closed it.
    if isinstance(sys.stdout, io.TextIOWrapper):  # The same bytes under any locale, for any file name.
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        if command in ("-h", "--help", "help"):
            listing = "".join(f"  {name:11}{purpose}\n" for name, purpose in COMMANDS.items())
            print(f"usage: tcoh COMMAND [--help]\n\n{listing}", end="")
        elif command == "--version":
            print(importlib.metadata.version("tcoh"))
        elif command in COMMANDS:
            if not {"-h", "--help"} & set(rest):
                limit_threads()
            importlib.import_module(f"tcoh.cli.{command}").main(rest)
        else:
            raise unknown_choice("command", command, COMMANDS)
        sys.stdout.flush()
    except InputError as error:
        print(f"tcoh: {hide_passwords(str(error), [command, *rest])}", file=sys.stderr)
        return 2
    except BrokenPipeError:  # The reader, such as `head`, has had enough.
        discard_output(sys.stdout.fileno())
        return 141
    except OSError as error:
        print(f"tcoh: {hide_passwords(str(error), [command, *rest])}", file=sys.stderr)
        return 1
    except Stopped as stopped:
        print(f"tcoh: stopped by {stopped.signal.name}. Repeat the command to resume.", file=sys.stderr)
        return 128 + stopped.signal
    except KeyboardInterrupt:
        print("tcoh: interrupted", file=sys.stderr)
        return 130
    return 0
