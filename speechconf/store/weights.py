"""Model folders to torch modules and back."""

import json
import os
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

from speechconf.config import ClassifierConfig, ModelConfig
from speechconf.errors import UsageError
from speechconf.nn import SpeechModel
from speechconf.store import hub, parakeet
from speechconf.store.adapter import BaseName, Tensors, merged, stacked
from speechconf.store.folder import StoredModel, reading
from speechconf.system.atomic import new_folder
from speechconf.text.tokenizer import Tokenizer


def load_network(stored: StoredModel) -> SpeechModel:
    """The float32 model, in evaluation mode. Its tensors map the file copy-on-write. All load, or none."""
    with torch.device("meta"):
        model = SpeechModel(stored.config)
    tensors = _whole(model, _tensors(stored)) if stored.base else _tensors(stored)
    with reading(stored.weights):
        found = {name: tuple(tensor.shape) for name, tensor in tensors.items()}
        wanted = {name: tuple(tensor.shape) for name, tensor in model.state_dict().items()}
        if wrong := found.items() ^ wanted.items():
            name, _ = min(wrong)
            raise ValueError(
                f"the tensor {name} is {found.get(name, 'absent')}, "
                f"but by {hub.CONFIG} it should be {wanted.get(name, 'absent')}"
            )
        for name, tensor in tensors.items():
            if not tensor.sum().isfinite():
                raise ValueError(f"the tensor {name} holds NaN or infinity")
        model.load_state_dict({name: tensor.float() for name, tensor in tensors.items()}, assign=True)
    return model.eval()


def _tensors(stored: StoredModel) -> Tensors:
    base = stored.base and _tensors(stored.base)
    with reading(stored.weights) as path:
        tensors = load_file(path)
        if base:
            return merged(base, tensors)
        return parakeet.convert_tensors(tensors) if stored.imported else tensors


def _whole(model: SpeechModel, tensors: Tensors) -> Tensors:
    """Without what is left of a head that has been replaced."""
    wanted = model.state_dict().keys()
    return {name: tensor for name, tensor in tensors.items() if name in wanted or not name.startswith("head.")}


def save_model(folder: str | os.PathLike[str], model: SpeechModel, tokenizer: Tokenizer | None, card: str) -> None:
    """Write a model folder, which appears whole or not at all. `card` is its README: origin, licence, scores."""
    with new_folder(Path(folder)) as draft:
        write_description(draft, model.config, tokenizer, card)
        write_weights(draft, model)


def write_adapter(
    folder: Path, config: ModelConfig, tokenizer: Tokenizer | None, card: str, base: StoredModel, tensors: Tensors
) -> None:
    """Only a base on the Hub is sure to be found again. Any other is merged in, so that it may move or go."""
    tensors = {name: tensor.cpu() for name, tensor in tensors.items()}
    if base.base and not base.hub_name:
        tensors, base = stacked(load_file(base.weights), tensors), base.base
    if not base.hub_name:
        with torch.device("meta"):
            model = SpeechModel(config)
        tensors = _whole(model, merged(_tensors(base), tensors))
    write_description(folder, config, tokenizer, card, base.hub_name)
    write_tensors(folder / hub.WEIGHTS, tensors)


def write_description(
    folder: Path, config: ModelConfig, tokenizer: Tokenizer | None, card: str, base: BaseName | None = None
) -> None:
    """All but the weights. A classifier has no tokenizer."""
    if (tokenizer is None) != isinstance(config.head, ClassifierConfig):
        raise UsageError("A recogniser is saved with its tokenizer, and a classifier with None in its place.")
    settings = config.model_dump(mode="json") | {"format_version": 2 if base or config.upsampling > 1 else 1}
    settings |= {"base": base.model_dump()} if base else {}
    (folder / hub.CONFIG).write_text(json.dumps(settings, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")
    if tokenizer is not None:
        (folder / hub.TOKENIZER).write_bytes(bytes(tokenizer))
    (folder / hub.CARD).write_text(card, encoding="utf-8")


def write_weights(folder: Path, model: SpeechModel) -> None:
    write_tensors(folder / hub.WEIGHTS, model.state_dict())


def write_tensors(path: Path, tensors: dict[str, torch.Tensor]) -> None:
    try:
        save_file({name: tensor.contiguous() for name, tensor in tensors.items()}, path)
    except SafetensorError as error:
        raise OSError(str(error)) from error
    # safetensors makes its file private, whatever the umask.
    path.chmod(path.parent.stat().st_mode & 0o666)
