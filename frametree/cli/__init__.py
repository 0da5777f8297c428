"""The `frametree` command."""

import os
import sys
from collections.abc import Sequence

from frametree.cli.parser import make_parser
from frametree.runtime.errors import FrametreeError
from frametree.runtime.wording import printable


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command line, and return its exit status."""
    args = make_parser().parse_args(arguments)
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    args.status = 0
    try:
        args.run(args)
        sys.stdout.flush()
    except BrokenPipeError:  # as when piped to head
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (FrametreeError, OSError, MemoryError) as error:
        print(f"frametree: {printable(str(error)) or 'out of memory'}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130  # 128 + SIGINT, as shells report it
    return int(args.status)
