"""One reader a text format. Each gives `Record`s, for scoring and for corpora alike, and loads no audio library."""
