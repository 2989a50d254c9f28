"""The `varwire` tool."""

import signal
import sys

from ._varwire import run_tool


def main() -> None:
    # Python's own handler would wait for the tool to return.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    sys.exit(run_tool(["varwire", *sys.argv[1:]]))


if __name__ == "__main__":
    main()
