"""Word n-gram language models: estimating, writing, reading and asking them."""

from speechconf.search.ngrams.model import Context, NgramModel

__all__ = ["Context", "NgramModel"]
