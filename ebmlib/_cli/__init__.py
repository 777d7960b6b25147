"""The command line: arguments in, one clear message out."""

import io
import logging
import os
import sys
import warnings
from argparse import Namespace
from collections.abc import Callable, Sequence

from ebmlib._cli.arguments import parser
from ebmlib._util.errors import EbmlibError, EbmlibWarning


def _show(message: Warning | str, *details: object, **more: object) -> None:
    print(f"ebmlib: warning: {message}", file=sys.stderr)


def _command(name: str) -> Callable[[Namespace], None]:
    """Imported only now, since each group of commands has slow imports that the other lacks."""
    if name in ("learn", "predict", "forget"):
        from ebmlib._cli import model_commands

        return getattr(model_commands, name)
    from ebmlib._cli import commands

    return getattr(commands, name)


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit code."""
    arguments = parser().parse_args(argv)
    log, handler = logging.getLogger("ebmlib"), logging.StreamHandler()
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name may lie outside the output's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        from ebmlib._cli.settings import import_all
        from ebmlib._util.isolation import tune_process

        command = _command(arguments.command)
        tune_process()
        with warnings.catch_warnings(action="default", category=EbmlibWarning):
            warnings.showwarning = _show
            import_all(getattr(arguments, "imports", ()))
            command(arguments)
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
