"""The importer, against tiny models that transformers builds and saves."""

import json

import numpy as np
import pytest
import torch
import transformers
from support import DEMO, randomized

import speechconf
from speechconf import ModelError, audio
from speechconf.search.tdt import tdt_greedy
from speechconf.store import open_model

PIECES = ["<unk>", "<|nospeech|>", "▁t", "he", "▁the", "▁", "t", "h", "e", "a", "7"]
BLANK = len(PIECES)


def save_reference(folder, head):
    torch.manual_seed(0)
    is_ctc = head == "ctc"
    encoder = {
        "hidden_size": 32,
        "num_hidden_layers": 2,
        "num_attention_heads": 2,
        "intermediate_size": 48,
        "subsampling_conv_channels": 8,
        "num_mel_bins": 80 if is_ctc else 128,
        "initializer_range": 0.3,
        **dict.fromkeys(["scale_input", "attention_bias", "convolution_bias"], is_ctc),
    }
    if is_ctc:
        config = transformers.ParakeetCTCConfig(encoder_config=encoder, vocab_size=BLANK + 1, pad_token_id=BLANK)
        model = transformers.ParakeetForCTC(config)
    elif head == "rnnt":
        sizes = {"vocab_size": BLANK + 1, "blank_token_id": BLANK, "decoder_hidden_size": 16, "max_symbols_per_step": 2}
        model = transformers.ParakeetForRNNT(transformers.ParakeetRNNTConfig(encoder_config=encoder, **sizes))
        model.joint.head.bias.data[BLANK] = 2
    else:
        config = transformers.ParakeetTDTConfig(
            encoder_config=encoder, vocab_size=BLANK + 1, blank_token_id=BLANK, decoder_hidden_size=16
        )
        model = transformers.ParakeetForTDT(config)
        model.joint.head.bias.data[BLANK + 1] = -100  # transformers would stay on one frame for ever.
    randomized(model).save_pretrained(folder)
    extractor = transformers.ParakeetFeatureExtractor(feature_size=encoder["num_mel_bins"])
    extractor.save_pretrained(folder)
    tokenizer = {
        "added_tokens": [{"content": "<unk>"}, {"content": "<|nospeech|>"}, {"content": "7"}],
        "normalizer": None,
        "model": {
            "type": "BPE",
            "unk_token": "<unk>",
            "vocab": {piece: id for id, piece in enumerate(PIECES)},
        },
    }
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    return model, extractor(audio.read(DEMO), sampling_rate=16000, return_tensors="pt")


def encode(folder):
    recognizer = speechconf.load(folder, device="cpu", precision="float32")
    return recognizer, recognizer.engine.encode([audio.read(DEMO)])[0]


@torch.no_grad()
def test_ctc_log_probabilities(tmp_path):
    reference, inputs = save_reference(tmp_path, "ctc")
    _, ours = encode(tmp_path)
    np.testing.assert_allclose(ours, reference(**inputs).logits[0, : len(ours)].log_softmax(-1), atol=1e-3)


@pytest.mark.parametrize(("head", "durations"), [("tdt", 5), ("rnnt", 0)])
@torch.no_grad()
def test_transducer_tokens(tmp_path, head, durations):
    reference, inputs = save_reference(tmp_path, head)
    recognizer, frames = encode(tmp_path)
    (tokens,) = tdt_greedy(recognizer.engine, recognizer.model.config.head, [frames])
    options = {
        "decoder_start_token_id": BLANK,
        "suppress_tokens": list(range(BLANK + 1, BLANK + 1 + durations)) or None,
    }
    expected = reference.generate(**inputs, **options, max_new_tokens=200).sequences[0].tolist()
    assert len(tokens) > 10 and expected.count(BLANK) > (head == "rnnt")
    assert [token.id for token in tokens] == [id for id in expected if id != BLANK]


def test_tokenizer(tmp_path):
    save_reference(tmp_path, "ctc")
    tokenizer = open_model(tmp_path).tokenizer
    assert [PIECES[id] for id in tokenizer.encode("the that 7")] == ["▁the", "▁t", "h", "a", "t", "▁", "7"]
    assert tokenizer.decode([1, 4, 0, 5, 10]) == "the 7"


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("config.json", lambda c: c.update(model_type="whisper"), "'whisper' is not implemented"),
        ("config.json", lambda c: c.update(pad_token_id=0), "pad_token_id = 0"),
        ("config.json", lambda c: c["encoder_config"].update(hidden_act="gelu"), "hidden_act = 'gelu'"),
        ("config.json", lambda c: c["encoder_config"].update(att_context_size=[70, 13]), "att_context_size"),
        ("config.json", lambda c: c["encoder_config"].update(subsampling_factor=4), "subsampling_factor = 4"),
        ("config.json", lambda c: c["encoder_config"].update(dropout=10**400), "too large"),
        ("preprocessor_config.json", lambda c: c.update(sampling_rate=8000), "sampling_rate = 8000"),
        ("tokenizer.json", lambda c: c["model"].update(type="Unigram"), "'Unigram' is not implemented"),
    ],
)
def test_what_is_not_implemented_is_refused(tmp_path, file, change, message):
    save_reference(tmp_path, "ctc")
    settings = json.loads((tmp_path / file).read_text())
    change(settings)
    (tmp_path / file).write_text(json.dumps(settings))
    with pytest.raises(ModelError, match=message):
        open_model(tmp_path)
