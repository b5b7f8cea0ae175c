"""The row that compares `wer` with werx, a scorer in Rust."""

import statistics
import time
from collections.abc import Callable, Sequence
from itertools import cycle, islice
from pathlib import Path

import speechconf
from speechconf.corpora.transcripts import read_transcripts
from speechconf.errors import UsageError
from speechconf.scoring.pairing import pair_systems
from tools.benchmark import Results
from tools.benchmark.inputs import Inputs


def against_werx(
    inputs: Inputs,
    real: Sequence[Path] = (),
    utterances: int = 50_000,
    words: Sequence[int] = (5, 20, 60),
    rounds: int = 7,
) -> Results:
    """CPU microseconds an utterance, with the normalisers none and basic, as the median of interleaved rounds.

    --real is a file of references and one of a system's output. The made-up texts have a tenth of their --words wrong.
    werx gives the rate alone and normalises nothing. It shares its work among the cores, and we use one.
    """
    try:
        import werx
    except ImportError:
        raise UsageError("This row needs its peer: pip install werx") from None
    systems = {
        "werx": werx.wer,
        "none": lambda *sides: speechconf.wer(*sides, normalize="none").wer,
        "basic": lambda *sides: speechconf.wer(*sides).wer,
    }
    texts = {f"{length} words": inputs.texts_with_errors(utterances, length) for length in words}
    if real:
        entries, (outputs,) = pair_systems(read_transcripts(real[0], "reference"), real[1:])
        texts["real"] = [list(islice(cycle(side), utterances)) for side in ([one.text for one in entries], outputs)]
    for kind, sides in texts.items():
        runs = [{name: _timed(score, sides) for name, score in systems.items()} for _ in range(rounds)]
        times = {name: statistics.median(run[name][1] for run in runs) / utterances * 1e6 for name in systems}
        failed = {"failed": "the rates differ"} if abs(runs[0]["werx"][0] - runs[0]["none"][0]) > 1e-9 else {}
        yield {"texts": kind, **times, "speed_of_basic": times["werx"] / times["basic"], **failed}


def _timed(score: Callable[..., float], sides: list[list[str]]) -> tuple[float, float]:
    started = time.process_time()
    return score(*sides), time.process_time() - started
