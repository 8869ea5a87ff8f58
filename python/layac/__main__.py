"""The `layac` command of a pip install: it becomes the native program."""

import os
import signal
import sys

from . import _NATIVE_FOLDER


def main() -> None:
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    program = os.path.join(_NATIVE_FOLDER, "layac")
    os.execv(program, [program, *sys.argv[1:]])


if __name__ == "__main__":
    main()
