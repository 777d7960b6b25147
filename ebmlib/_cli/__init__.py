"""The command line: arguments in, one clear message out."""

import logging
import os
import sys
from collections.abc import Sequence

from .arguments import parser


def main(argv: Sequence[str] | None = None) -> int:
    arguments = parser().parse_args(argv)
    log, handler = logging.getLogger("ebmlib"), logging.StreamHandler()
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        from .._base.errors import EbmlibError
        from . import commands

        try:
            getattr(commands, arguments.command)(arguments)
            sys.stdout.flush()
        except EbmlibError as error:
            print(f"ebmlib: error: {error}", file=sys.stderr)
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
