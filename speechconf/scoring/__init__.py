"""Word and character error rates, their analysis, and the reading and pairing of the transcripts to score."""

from speechconf.scoring.analysis import Analysis, Comparison, analyze, compare
from speechconf.scoring.score import Score, wer
from speechconf.scoring.speakers import cpwer

__all__ = ["Analysis", "Comparison", "Score", "analyze", "compare", "cpwer", "wer"]
