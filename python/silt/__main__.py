"""The `silt` command."""

import signal
import sys

from silt import _native, _ray


def _connect_to_ray() -> _ray.Executor:
    executor = _ray.connect_executor()
    # The command installs its own signal handler, which would chain to the one that Ray has installed.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    return executor


def main() -> int:
    """Run the command line, and return its exit status."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _native.main(["silt", *sys.argv[1:]], _connect_to_ray)


if __name__ == "__main__":
    sys.exit(main())
