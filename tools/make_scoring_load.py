"""Write ref.tsv and hyp.tsv with distinct utterances, to time `speechconf wer` on.

    python tools/make_scoring_load.py REAL_REFERENCES.tsv FOLDER [UTTERANCES=100000]

Sentences are drawn from the word pairs of real ones, since repeats would flatter a cache. A tenth of the words
are wrong, and the hypotheses have capitals and punctuation, as a model's do.
"""

import random
import sys
from collections import defaultdict
from itertools import pairwise
from pathlib import Path

source, folder = map(Path, sys.argv[1:3])
utterances = int(sys.argv[3]) if sys.argv[3:] else 100_000
sentences = [line.split()[1:] for line in source.read_text(encoding="utf-8").splitlines()]
words = [word for sentence in sentences for word in sentence]
following = defaultdict(list)
for word, successor in pairwise([*words, words[0]]):
    following[word].append(successor)

draw = random.Random(0)
folder.mkdir(parents=True, exist_ok=True)
with (folder / "ref.tsv").open("w", encoding="utf-8") as ref, (folder / "hyp.tsv").open("w", encoding="utf-8") as hyp:
    for index in range(utterances):
        said = [draw.choice(words)]
        for _ in draw.choice(sentences)[1:]:
            said.append(draw.choice(following[said[-1]]))
        heard = [(word if draw.random() > 0.1 else draw.choice(words)) + "," * (draw.random() < 0.07) for word in said]
        name = f"{index // 100}-1-{index % 100:04}"
        print(name, " ".join(said), sep="\t", file=ref)
        print(name, " ".join(heard).capitalize().rstrip(",") + ".", sep="\t", file=hyp)
