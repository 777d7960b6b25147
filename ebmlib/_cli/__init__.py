"""The command line: arguments in, one clear message out."""

import io
import logging
import os
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module

from .._base.errors import EbmlibError, Notice
from .arguments import parser


def _show(message: Warning | str, *details: object, **more: object) -> None:
    print(f"ebmlib: warning: {message}", file=sys.stderr)


def main(argv: Sequence[str] | None = None) -> int:
    arguments = parser().parse_args(argv)
    log, handler = logging.getLogger("ebmlib"), logging.StreamHandler()
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name may lie outside the output's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        from .._base.host import tune_process
        from .settings import import_all

        is_for_a_model = arguments.command in ("learn", "predict", "forget")
        commands = import_module(".model_commands" if is_for_a_model else ".commands", __name__)
        tune_process()
        with warnings.catch_warnings(action="default", category=Notice):
            warnings.showwarning = _show
            import_all(getattr(arguments, "imports", ()))
            getattr(commands, arguments.command)(arguments)
        sys.stdout.flush()
    except (EbmlibError, MemoryError) as error:
        cause = error if isinstance(error, EbmlibError) else "memory ran out. Ask for less."
        print(f"ebmlib: error: {cause}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("\nebmlib: interrupted. The same command resumes.", file=sys.stderr)
        return 130
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    finally:
        log.removeHandler(handler)
        log.setLevel(logging.NOTSET)
    return 0
