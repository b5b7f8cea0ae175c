"""Compares our float32 engine with transformers on real clips: CTC log-probabilities, and tokens for both heads.

python tools/check_parity.py LibriSpeech/dev-other --model nvidia/parakeet-ctc-0.6b
"""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import numpy as np
import torch
import transformers
from systems import folder_for_peers

import speechconf
from speechconf import audio
from speechconf.corpora import read_corpus
from speechconf.options import DEFAULT_MODEL
from speechconf.search.ctc import ctc_greedy
from speechconf.search.tdt import tdt_greedy


@dataclass
class Parity:
    clips_with_other_tokens: int = 0
    largest_difference: float = 0.0
    """Between CTC log-probabilities, over the blank and every token that is text."""
    largest_unknown_difference: float = 0.0
    """For `<unk>`, which was never trained on. It lies near -130, where float32 itself is this noisy."""


@torch.no_grad()
def compare(model: str, clips: Sequence[np.ndarray]) -> Parity:
    """We take the clips as one batch, and transformers takes them one by one."""
    recognizer = speechconf.load(model, device="cpu", precision="float32")
    stored, head = recognizer.model, recognizer.model.config.head
    kind = transformers.ParakeetForCTC if head.kind == "ctc" else transformers.ParakeetForTDT
    reference = kind.from_pretrained(folder_for_peers(model), dtype=torch.float32)
    extractor = transformers.AutoProcessor.from_pretrained(stored.folder).feature_extractor
    parity = Parity()
    for clip, ours in zip(clips, recognizer.engine.encode(clips), strict=True):
        inputs = extractor(clip, sampling_rate=audio.SAMPLE_RATE, return_tensors="pt")
        if head.kind == "ctc":
            theirs = reference(**inputs).logits[0, : len(ours)].log_softmax(-1).numpy()
            differences = np.abs(ours - theirs).max(0)
            unknown = stored.tokenizer.unknown_id
            parity.largest_difference = max(parity.largest_difference, float(np.delete(differences, unknown).max()))
            parity.largest_unknown_difference = max(parity.largest_unknown_difference, float(differences[unknown]))
            tokens, expected = ctc_greedy(ours), [id for id, _ in groupby(theirs.argmax(1).tolist())]
        else:
            (tokens,) = tdt_greedy(recognizer.engine, head, [ours])
            expected = reference.generate(**inputs, max_new_tokens=10 * len(ours)).sequences[0].tolist()
        parity.clips_with_other_tokens += [t.id for t in tokens] != [
            id for id in expected if id != head.vocabulary_size
        ]
    return parity


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    args = parser.parse_args()
    clips = [audio.read(utterance.audio) for utterance in read_corpus(args.data)]
    print(f"{len(clips)} clips: {compare(args.model, clips)}")


if __name__ == "__main__":
    main()
