"""CTC prefix search."""

from collections.abc import Sequence

import numpy as np

from speechconf.results import Token
from speechconf.search.beam import Beam, Ranking, total

# An alignment's place: what its last frame was.
_BLANK, _TOKEN = 0, 1


def ctc_beam(log_probs: np.ndarray, beam: Beam) -> Ranking:
    """Search `(frames, vocabulary + 1)`, summing the alignments of each text."""
    blanks = log_probs[:, -1].tolist()
    was_silent = False
    for frame, candidates in enumerate(beam.candidates(log_probs)):
        if was_silent and not candidates:  # A sure blank after another changes every score alike.
            continue
        was_silent = not candidates
        scores = {token: log_prob for log_prob, token in candidates}
        before = [(prefix, paths, total(paths)) for prefix, paths in beam.entries.values()]
        beam.entries = {}
        for prefix, paths, log_prob in before:
            beam.add(prefix, _BLANK, log_prob + blanks[frame])
            if _TOKEN in paths and prefix.tail[-1] in scores:
                beam.add(prefix, _TOKEN, paths[_TOKEN] + scores[prefix.tail[-1]])
        for prefix, paths, log_prob in before:
            for child, child_log_prob in beam.extensions(prefix, log_prob, candidates, (frame, frame + 1)):
                if _TOKEN not in paths or child.tail[-1] != prefix.tail[-1]:
                    beam.add(child, _TOKEN, child_log_prob)
                elif _BLANK in paths:  # Only a blank parts a token from its repeat.
                    beam.add(child, _TOKEN, paths[_BLANK] + child.log_prob)
        beam.prune()
    best = log_probs.argmax(1).tolist()
    return ((_widened(tokens, log_probs, best), score) for tokens, score in beam.ranking())


def _widened(tokens: Sequence[Token], log_probs: np.ndarray, best: list[int]) -> list[Token]:
    """Each token over all the frames around its own in which it is the likeliest, as greedy search has it."""
    widened: list[Token] = []
    for index, token in enumerate(tokens):
        start, end = token.start_frame, token.end_frame
        earliest = widened[-1].end_frame if widened else 0
        latest = tokens[index + 1].start_frame if index + 1 < len(tokens) else len(best)
        while start > earliest and best[start - 1] == token.id:
            start -= 1
        while end < latest and best[end] == token.id:
            end += 1
        is_wider = end - start > 1
        widened.append(
            Token(token.id, start, end, float(np.exp(log_probs[start:end, token.id].max()))) if is_wider else token
        )
    return widened
