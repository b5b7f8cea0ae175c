"""Model folders to torch modules and back."""

import os
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

from speechconf.config import ModelConfig
from speechconf.nn import SpeechModel
from speechconf.store import hub
from speechconf.store.adapter import Tensors, merged, stacked
from speechconf.store.folder import StoredModel, write_description
from speechconf.store.tensors import load_tensors, read_tensors
from speechconf.system.atomic import new_folder
from speechconf.text.tokenizer import Tokenizer


def load_network(stored: StoredModel) -> SpeechModel:
    """The float32 model, in evaluation mode. Its tensors map the file copy-on-write. All load, or none."""
    with torch.device("meta"):
        model = SpeechModel(stored.config)
    shapes = {name: tuple(tensor.shape) for name, tensor in model.state_dict().items()}
    model.load_state_dict(load_tensors(stored, "torch", shapes), assign=True)
    return model.eval()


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
            names = SpeechModel(config).state_dict().keys()  # Without what is left of a head that has been replaced.
        whole = merged(read_tensors(base, "torch"), {name: tensor.float() for name, tensor in tensors.items()})
        tensors = {name: whole[name] for name in names}
    write_description(folder, config, tokenizer, card, base.hub_name)
    write_tensors(folder / hub.WEIGHTS, tensors)


def write_weights(folder: Path, model: SpeechModel) -> None:
    write_tensors(folder / hub.WEIGHTS, model.state_dict())


def write_tensors(path: Path, tensors: dict[str, torch.Tensor]) -> None:
    try:
        save_file({name: tensor.contiguous() for name, tensor in tensors.items()}, path)
    except SafetensorError as error:
        raise OSError(str(error)) from error
    # safetensors makes its file private, whatever the umask.
    path.chmod(path.parent.stat().st_mode & 0o666)
