"""Word and character error rates, and the reading and pairing of the transcripts to score."""

from speechconf.scoring.score import Score, wer

__all__ = ["Score", "wer"]
