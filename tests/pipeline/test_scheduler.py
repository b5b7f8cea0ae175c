"""Many callers of one model."""

import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from support import DEMO, RATE, melody, sing

from speechconf.pipeline.scheduler import Priority, Scheduler


class GatedHead:
    """Gives each waveform its first sample. A batch that starts with a 0 waits for `gate`, and one with a -1 fails."""

    def __init__(self):
        self.gate, self.batches = threading.Event(), []

    def decode(self, engine, waveforms, beams, alone):
        self.batches.append((values := [int(waveform[0]) for waveform in waveforms], alone))
        assert values[0] or self.gate.wait(30)
        if -1 in values:
            raise ValueError("bad input")
        return values


def start(workers=1):
    head = GatedHead()
    scheduler = Scheduler(SimpleNamespace(workers=workers, batch_samples=4), head)
    return head, scheduler, lambda value, priority=Priority.BULK: scheduler.submit(np.full(1, value), None, priority)


def test_waiting_requests_share_batches_and_a_retry_goes_first():
    head, _, submit = start()
    futures = [submit(value) for value in range(7)] + [submit(7, Priority.RETRY)]
    head.gate.set()
    assert [future.result(30) for future in futures] == list(range(8))
    assert [values for values, _ in head.batches] == [[0], [7, 1, 2, 3], [4, 5, 6]]


def test_a_short_call_does_not_wait_for_a_long_jobs_batch():
    head, _, submit = start()
    bulk = [submit(0), submit(1)]
    assert submit(2, Priority.LONE).result(30) == 2
    assert not any(future.done() for future in bulk)
    head.gate.set()


def test_only_a_lone_call_to_an_idle_model_takes_every_core():
    head, scheduler, submit = start(workers=2)
    assert (scheduler.priority_of_call([9, 1]), scheduler.priority_of_call([9, 8])) == (Priority.LONE, Priority.URGENT)
    submit(1, Priority.LONE).result(30)
    with scheduler.together():
        futures = [submit(2, Priority.LONE), submit(3, Priority.LONE)]
    assert [future.result(30) for future in futures] + [submit(4).result(30)] == [2, 3, 4]
    assert sorted(head.batches) == [([1], True), ([2], False), ([3], False), ([4], False)]


def test_an_error_reaches_only_its_own_caller_and_cancelled_work_is_not_done():
    head, _, submit = start()
    _, bad, cancelled, good = map(submit, [0, -1, 2, 3])
    cancelled.cancel()
    head.gate.set()
    assert good.result(30) == 3
    with pytest.raises(ValueError, match="bad input"):
        bad.result(30)
    assert not any(2 in values for values, _ in head.batches)


def test_calls_from_many_threads_share_batches_and_keep_their_own_text(tones):
    encode, sizes = tones.engine.encode, []

    def slowly(waveforms, alone):
        sizes.append(len(waveforms))
        time.sleep(0.02)
        return encode(waveforms)

    tones.engine.encode = slowly
    tunes = [melody(4, seed) for seed in range(96)]
    with ThreadPoolExecutor(16) as pool:
        assert list(pool.map(lambda tune: tones.transcribe(sing(tune), sample_rate=RATE).text.split(), tunes)) == tunes
    assert len(sizes) < len(tunes) / 2


def test_a_job_that_is_dropped_leaves_no_work_and_no_thread(tones):
    encode, gate = tones.engine.encode, threading.Event()
    tones.engine.encode = lambda waveforms, alone: gate.wait(30) and encode(waveforms)
    tones.engine.workers, tones.engine.batch_samples = 1, RATE
    next(tones.stream([[sing(melody(9))]] * 100))
    gate.set()
    for thread in threading.enumerate():
        if thread.name == "speechconf":
            thread.join(30)
            assert not thread.is_alive()
    assert len(tones.engine.lengths) <= 1


FORK = """
import gc, os, signal, sys, threading, speechconf
recognizer = speechconf.load(sys.argv[1], device="cpu", threads=2)
def texts():
    return [recognizer.transcribe(sys.argv[2]).text, *(t.text for t in recognizer.transcribe_many([sys.argv[2]] * 3))]
expected = texts() and texts()
if not os.fork():
    signal.alarm(60)
    assert texts() == expected
    del recognizer
    gc.collect()
    sys.exit()
assert os.wait()[1] == 0

entered, gate = threading.Event(), threading.Event()
encode, recognizer.engine.encode = recognizer.engine.encode, lambda w, alone: entered.set() or gate.wait() and encode(w)
threading.Thread(target=recognizer.transcribe, args=[sys.argv[2]]).start()
entered.wait()
if not os.fork():
    try:
        texts()
    except speechconf.UsageError as error:
        print(error, flush=True)
    os._exit(0)
os.wait()
gate.set()
"""


def test_a_recognizer_survives_a_fork_or_says_that_it_cannot(model_folders):
    command = [sys.executable, "-c", FORK, model_folders["ctc"], DEMO]
    assert "forked while the model was decoding" in subprocess.check_output(command, text=True, timeout=200)
