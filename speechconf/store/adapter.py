"""An adapter is a model folder that holds only what differs from a base model on the Hub.

`LAYER.down` and `LAYER.up` add `up @ down` to the base's `LAYER.weight`. Any other tensor takes the place of the
base's. Where the head is of another kind, the rest of the base's head is dropped.
"""

from typing import Any

from pydantic import Field

from speechconf.config import Settings

# Of torch or of numpy.
Tensors = dict[str, Any]


class BaseName(Settings):
    """`base` in an adapter's `config.json`. The revision is a commit, so the weights can never change."""

    name: str = Field(pattern=r"^\w[\w.-]*/\w[\w.-]*$")
    revision: str = Field(pattern=r"^[0-9a-f]{40}$")

    def __str__(self) -> str:
        return f"{self.name}@{self.revision}"


def merged(base: Tensors, adapter: Tensors) -> Tensors:
    """The tensors of the whole model, from float32. Those of `base` change in place, so that memory holds them once."""
    tensors = base | adapter
    for name in adapter:
        if (layer := name.removesuffix(".up")) != name:
            tensors[f"{layer}.weight"] += tensors.pop(name) @ tensors.pop(f"{layer}.down")
    return tensors


def stacked(first: Tensors, second: Tensors) -> Tensors:
    """One adapter that does what `second` does on top of `first`. Their ranks add up."""
    import torch

    tensors = first | second
    for name in first.keys() & second.keys():
        if name.endswith((".down", ".up")):
            tensors[name] = torch.cat([first[name], second[name]], dim=int(name.endswith(".up")))
    return tensors
