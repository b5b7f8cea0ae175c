"""Reads NVIDIA's Parakeet checkpoints in the layout of transformers. Foreign names appear only here."""

import base64
import re
from collections import defaultdict
from collections.abc import Callable
from functools import cache
from typing import Any

from speechconf.config import CtcConfig, EncoderConfig, ModelConfig, TdtConfig
from speechconf.store.adapter import Tensors
from speechconf.text.tokenizer import Tokenizer
from speechconf.text.vocabulary import proto_classes

Json = dict[str, Any]

# Settings that are implemented for one value only.
_FIXED_ENCODER = {
    "hidden_act": "silu",
    "subsampler_hidden_act": "relu",
    "subsampling_factor": 8,
    "subsampling_conv_kernel_size": 3,
    "subsampling_conv_stride": 2,
}
_FIXED_FRONTEND = {"sampling_rate": 16000, "hop_length": 160, "win_length": 400, "n_fft": 512, "preemphasis": 0.97}
_WITHOUT_EFFECT = {
    *("activation_dropout", "attention_dropout", "dropout_positions", "layerdrop", "initializer_range"),
    *("max_position_embeddings", "model_type", "dtype", "torch_dtype", "transformers_version", "_name_or_path"),
}


_PUBLISHED_WER = {"nvidia/parakeet-ctc-0.6b": (1.87, 3.76), "nvidia/parakeet-tdt-0.6b-v3": (1.92, 3.59)}


def card(name: str, revision: str) -> str:
    clean, other = _PUBLISHED_WER[name]
    return (
        f"# {name}\n\n"
        f"- Origin: NVIDIA's https://huggingface.co/{name}, revision `{revision}`, converted by speechconf.\n"
        "- Licence: CC BY 4.0. Credit NVIDIA wherever you use it.\n"
        f"- Published WER on LibriSpeech: {clean} on test-clean, {other} on test-other.\n"
    )


def _require(settings: Json, fixed: Json) -> None:
    for key, value in fixed.items():
        if (found := settings.pop(key, value)) != value:
            raise ValueError(f"{key} = {found!r} is not implemented, only {value!r}")


def check_frontend(processor: Json) -> None:
    _require(processor.get("feature_extractor", processor), _FIXED_FRONTEND)


def convert_config(config: Json) -> ModelConfig:
    kind = config.get("model_type")
    if kind not in ("parakeet_ctc", "parakeet_rnnt", "parakeet_tdt"):
        raise ValueError(f"model_type {kind!r} is not implemented, only parakeet_ctc, parakeet_rnnt and parakeet_tdt")
    blank = config["vocab_size"] - 1
    head: CtcConfig | TdtConfig
    if kind == "parakeet_ctc":
        _require(config, {"pad_token_id": blank})
        head = CtcConfig(vocabulary_size=blank)
    else:
        _require(config, {"blank_token_id": blank, "hidden_act": "relu"})
        head = TdtConfig(
            kind=kind.removeprefix("parakeet_"),
            vocabulary_size=blank,
            width=config["decoder_hidden_size"],
            layers=config["num_decoder_layers"],
            durations=tuple(config["durations"]) if kind == "parakeet_tdt" else (0,),
            max_tokens_per_frame=config["max_symbols_per_step"],
        )
    return ModelConfig(encoder=_convert_encoder(config["encoder_config"]), head=head)


def _convert_encoder(settings: Json) -> EncoderConfig:
    encoder = EncoderConfig(
        mel_bins=settings.pop("num_mel_bins"),
        subsampling="depthwise8",
        subsampling_channels=settings.pop("subsampling_conv_channels"),
        scale_input=settings.pop("scale_input"),
        layers=settings.pop("num_hidden_layers"),
        width=settings.pop("hidden_size"),
        heads=settings.pop("num_attention_heads"),
        feed_forward_width=settings.pop("intermediate_size"),
        kernel_size=settings.pop("conv_kernel_size"),
        conv_norm="batch",
        bias=settings.pop("attention_bias"),
        dropout=float(settings.pop("dropout")),
    )
    _require(settings, _FIXED_ENCODER | {"num_key_value_heads": encoder.heads, "convolution_bias": encoder.bias})
    # A setting that we do not know may change the result without changing any tensor, as local attention does.
    if unknown := settings.keys() - _WITHOUT_EFFECT:
        raise ValueError(f"the encoder setting {min(unknown)} is not implemented")
    return encoder


def convert_tokenizer(tokenizer: Json) -> Tokenizer:
    """Rebuild the SentencePiece model behind a BPE `tokenizer.json`, whose ids are in the order of merging."""
    spec = proto_classes()
    source = tokenizer["model"]
    _require(source, {"type": "BPE"})
    model = spec.ModelProto()
    model.trainer_spec.model_type = spec.TrainerSpec.BPE
    for step in (tokenizer["normalizer"] or {}).get("normalizers", []):
        if step["type"] == "Precompiled":
            model.normalizer_spec.precompiled_charsmap = base64.b64decode(step["precompiled_charsmap"])
    kinds = spec.ModelProto.SentencePiece
    # Tags such as <|nospeech|> and <pad> are not speech: as control tokens they never reach a transcript.
    special = {
        added["content"]: kinds.CONTROL if added["content"].startswith("<") else kinds.USER_DEFINED
        for added in tokenizer["added_tokens"]
    } | {source["unk_token"]: kinds.UNKNOWN}
    for piece, id in sorted(source["vocab"].items(), key=lambda item: item[1]):
        model.pieces.add(piece=piece, score=-id, type=special.get(piece, kinds.NORMAL))
    return Tokenizer(model.SerializeToString())


_RENAMES = [
    (r"subsampling\.layers\.0", "subsampler.stages.0.0"),
    (r"subsampling\.layers\.2", "subsampler.stages.1.0"),
    (r"subsampling\.layers\.3", "subsampler.stages.1.1"),
    (r"subsampling\.layers\.5", "subsampler.stages.2.0"),
    (r"subsampling\.layers\.6", "subsampler.stages.2.1"),
    (r"subsampling\.linear", "subsampler.projection"),
    (r"encoder\.layers", "encoder.blocks"),
    (r"norm_(feed_forward\d)", r"\1.norm"),
    ("feed_forward1", "feed_forward_in"),
    ("feed_forward2", "feed_forward_out"),
    ("linear1|pointwise_conv1", "expand"),
    ("linear2|pointwise_conv2|o_proj", "output"),
    ("norm_self_att", "attention.norm"),
    ("self_attn", "attention"),
    ("relative_k_proj", "positions.projection"),
    ("[qkv]_proj", "query_key_value"),
    ("bias_u", "content_bias"),
    ("bias_v", "position_bias"),
    (r"conv\.norm", "conv.depthwise_norm"),
    ("depthwise_conv", "depthwise"),
    ("norm_conv", "conv.norm"),
    (r"\.conv\.", ".convolution."),
    ("norm_out", "norm"),
    ("ctc_head", "head.output"),
    ("encoder_projector", "head.projection"),
    (r"lstm\.(weight|bias)_ih_l(\d+)", r"cells.\2.from_input.\1"),
    (r"lstm\.(weight|bias)_hh_l(\d+)", r"cells.\2.from_hidden.\1"),
    ("decoder_projector", "projection"),
    ("^decoder", "head.predictor"),
    (r"^joint\.head", "head.joint.output"),
]


@cache
def our_name(name: str) -> str | None:
    """Of the tensor that a foreign one goes into, if any."""
    for pattern, replacement in _RENAMES:
        name = re.sub(pattern, replacement, name)
    return None if name.endswith("num_batches_tracked") else name


def convert_tensors(foreign: Tensors, concatenate: Callable[[list[Any]], Any]) -> Tensors:
    """Our names and shapes. Only the attention projections are copied; the rest stay views."""
    parts = defaultdict(list)
    for name in sorted(foreign, key=lambda name: ("q_proj" not in name, name)):  # Queries, keys, values.
        tensor = foreign[name]
        if "depthwise_conv.weight" in name or name.endswith(("bias_u", "bias_v")):
            tensor = tensor[..., None, :]
        elif tensor.shape[2:] == (1,):
            tensor = tensor[..., 0]  # A pointwise convolution is a linear layer.
        parts[our_name(name)].append(tensor)
    return {name: concatenate(found) if found[1:] else found[0] for name, found in parts.items() if name}
