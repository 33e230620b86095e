"""The `tl` command, which is in the same library as the package's compiler."""

import signal
import sys

from . import _native


def main() -> int:
    # The command handles Ctrl-C itself. Python would raise an old one when the REPL ends.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _native.main(["tl", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
