"""Transcripts made from scripts."""

from speechconf.results import Transcript, Word


def spoken(script, speaker=None):
    """Words at an ordinary pace. A number in the script is a pause in seconds, and "@A" names the next speaker."""
    words, time = [], 0.0
    for item in script:
        if not isinstance(item, str):
            time += item
        elif item.startswith("@"):
            speaker = item[1:]
        else:
            for text in item.split():
                words.append(Word(text, time, time + 0.06 * len(text), 1.0, speaker=speaker))
                time = words[-1].end + 0.04
    return Transcript(tuple(words), time)
