"""The command line as a process: its signals, its standard streams and its exit status."""

import os
import signal
import sys
from importlib import import_module
from typing import Any, TextIO

from speechconf.errors import SpeechconfError
from speechconf.system import extras, progress, ranks


def __getattr__(name: str) -> Any:
    """The commands are imported on first use, so that `main` is ready for Ctrl-C before that."""
    if name != "app":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return import_module("speechconf.cli.commands").app


def main() -> None:
    signals = _stop_on_signals()
    sys.stdout = _reopened(sys.stdout)
    sys.stderr = sys.stderr or _reopened(None)
    status = 1
    try:
        from speechconf.cli.commands import app

        app(prog_name="speechconf")
    except SystemExit as stop:
        if not isinstance(stop.code, int):
            raise
        status = stop.code
    except ModuleNotFoundError as error:
        if error.name not in extras.TRAIN_MODULES:
            raise
        progress.note(f"error: This command needs {error.name}: run {extras.INSTALL_TRAIN}.")
    except (SpeechconfError, OSError, MemoryError) as error:
        if not signals:
            progress.note(f"error: {_explain(error)}")
    finally:
        if signals:  # Whatever a library has made of the exception: an ImportError, say.
            os._exit(128 + signals[0])
    if status or not _flushes(sys.stderr):
        # The usual way out would wait for the batches that are still running, and complain of a broken stream.
        os._exit(status)


def _stop_on_signals() -> list[int]:
    """Leave through the usual clean-up, so that no half-written file stays behind. The list fills with the signals."""
    received: list[int] = []

    def stop(number: int, _: object) -> None:
        received.append(number)
        # In a destructor or a callback from C, the exception is dropped, and the command would go on.
        sys.unraisablehook = lambda _: os._exit(128 + number)
        sys.exit(128 + number)

    for number in ranks.STOP_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:  # As a shell has it for a job in the background.
            signal.signal(number, stop)
    return received


def _reopened(stream: TextIO | None) -> TextIO:
    """In UTF-8, as subtitles and JSON are in any locale, and line by line, so that a failure shows at once."""
    # Writing to a stream that was closed must fail, and not land in the next file that is opened.
    descriptor = stream.fileno() if stream else os.open(os.devnull, os.O_RDONLY)
    return os.fdopen(descriptor, "w", buffering=1, encoding="utf-8", errors="backslashreplace", closefd=False)


def _explain(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "There is not enough memory. Close other programs, or try fewer --threads."
    if isinstance(error, SpeechconfError) or not isinstance(error, OSError):
        return str(error)
    if not _flushes(sys.stdout):
        return f"Cannot write to standard output: {error.strerror}"
    return f"{error.filename}: {error.strerror}" if error.filename else error.strerror or str(error)


def _flushes(stream: TextIO) -> bool:
    try:
        stream.flush()
    except OSError:
        return False
    return True
