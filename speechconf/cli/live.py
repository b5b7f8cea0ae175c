"""`speechconf transcribe --live`"""

import json
import queue
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import numpy as np

from speechconf.audio import live
from speechconf.audio.decoder import Chunk
from speechconf.errors import AudioError, UsageError
from speechconf.formats.writers import word_records
from speechconf.pipeline.live import Update
from speechconf.pipeline.recognizer import Recognizer
from speechconf.pipeline.search import Search
from speechconf.results import Transcript
from speechconf.system import progress

# A reader that is this far ahead waits. Its chunks are some 10 to 100 ms long.
_QUEUED_CHUNKS = 1024


def run(
    source: str | None,
    sample_rate: int | None,
    format: str,
    recognizer: Recognizer,
    search: Search | None,
    write: Callable[[Iterable[Transcript]], Iterator[str]],
    track: int | None = None,
) -> None:
    """Write each result as it is settled. `write` renders the parts in any format but JSON."""
    with _stop_request() as stop:
        updates = _updates(_pieces(_chunks(source, sample_rate, track), stop), recognizer, search)
        if format == "json":
            for update, _ in updates:
                record = {"final": word_records(update.final), "partial": word_records(update.partial)}
                progress.output(json.dumps(record, ensure_ascii=False) + "\n")
        elif format == "txt" and sys.stdout.isatty():
            _show(updates, write)
        else:
            for piece in write(part for _, part in updates):
                progress.output(piece)


@contextmanager
def _stop_request() -> Iterator[threading.Event]:
    """The first Ctrl-C or SIGTERM ends the audio, so that the rest is settled. A second stops at once."""
    stop, before = threading.Event(), {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}

    def restore(*_: object) -> None:
        stop.set()
        for number, handler in before.items():
            signal.signal(number, handler)

    for number, handler in before.items():
        signal.signal(number, handler if handler == signal.SIG_IGN else restore)
    try:
        yield stop
    finally:
        restore()


def _chunks(source: str | None, sample_rate: int | None, track: int | None) -> Iterator[Chunk]:
    if source is None:
        progress.note("Recording from the microphone. Ctrl-C ends it.")
        yield from live.microphone(sample_rate)
        return
    if Path(source).is_dir():
        raise UsageError(f"{source} is a folder, and --live takes one recording.")
    with ExitStack() as stack:
        is_stdin = source == "-"
        raw = stack.enter_context(open(sys.stdin.fileno() if is_stdin else source, "rb", 0, closefd=not is_stdin))
        file = live.Arriving(raw, grows=not is_stdin and Path(source).is_file())
        try:
            yield from live.raw_chunks(file, sample_rate) if sample_rate else live.decoded_chunks(file, track)
        except AudioError as error:
            raise AudioError(f"Cannot read {source}: {error}. For raw 16-bit samples, add --sample-rate.") from error


def _pieces(chunks: Iterator[Chunk], stop: threading.Event) -> Iterator[list[Chunk]]:
    """All that has come since the last piece was taken, so a machine that falls behind takes longer steps."""
    waiting: queue.Queue[Chunk | Exception | None] = queue.Queue(_QUEUED_CHUNKS)

    def read() -> None:
        try:
            for chunk in chunks:
                if stop.is_set():
                    break
                waiting.put(chunk)
            waiting.put(None)
        except Exception as error:
            waiting.put(error)

    threading.Thread(target=read, daemon=True).start()
    while not (stop.is_set() and waiting.empty()):
        with suppress(queue.Empty):
            items = [waiting.get(timeout=0.1), *(waiting.get() for _ in range(waiting.qsize()))]
            if piece := [item for item in items if isinstance(item, Chunk)]:
                yield piece
            if isinstance(items[-1], Exception):
                raise items[-1]
            if items[-1] is None:
                return


def _updates(
    pieces: Iterator[list[Chunk]], recognizer: Recognizer, search: Search | None
) -> Iterator[tuple[Update, Transcript]]:
    """Each update that says something new, with its settled words as a part of the transcript."""
    transcription, form, shown, failure = None, None, Update(), None
    try:
        for piece in pieces:
            form = form or (piece[0].rate, piece[0].samples.shape[1])
            if any((chunk.rate, chunk.samples.shape[1]) != form for chunk in piece):
                raise AudioError("The rate or the channels have changed. Pipe it through ffmpeg -ar 16000 -ac 1.")
            transcription = transcription or recognizer.start_search(form[0], search)
            update = transcription.feed(np.concatenate([chunk.samples for chunk in piece]))
            if update.final or update.partial != shown.partial:
                yield (
                    (shown := update),
                    Transcript(update.final, transcription.duration, language=transcription.language),
                )
    except AudioError as error:
        failure = error
    if transcription:
        update = transcription.finish()
        yield update, Transcript(update.final, transcription.duration, language=transcription.language)
    if failure:
        raise failure


def _show(updates: Iterator[tuple[Update, Transcript]], write: Callable[[Iterable[Transcript]], Iterator[str]]) -> None:
    """Full lines scroll away, and the last is drawn again with the open words dimmed."""
    from rich.console import Console
    from rich.live import Live
    from rich.text import Text

    console, line = Console(file=sys.stdout), ""

    def parts() -> Iterator[Transcript]:
        for update, part in updates:
            yield part
            display.update(Text.assemble(line, ("".join(f" {w.text}" for w in update.partial), "dim")), refresh=True)

    with Live(console=console, auto_refresh=False, transient=True, redirect_stdout=False) as display:
        for piece in write(parts()):
            *full, last = Text((line + piece).strip()).wrap(console, console.width) or [Text()]
            for text in full:
                console.print(text)
            line = last.plain
    console.print(Text(line))
