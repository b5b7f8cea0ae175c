"""Reads a model's tensors under our names, for torch or for numpy."""

import re
from collections.abc import Callable, Collection, Mapping
from importlib import import_module
from typing import Literal

import numpy as np
from safetensors import safe_open

from speechconf.errors import ModelError
from speechconf.store import hub, parakeet
from speechconf.store.adapter import Tensors, merged
from speechconf.store.folder import StoredModel, reading

type Framework = Literal["torch", "numpy"]


def load_tensors(
    stored: StoredModel, framework: Framework, shapes: Mapping[str, tuple[int, ...]], only: Collection[str] = ()
) -> Tensors:
    """Those of a model that must have exactly these `shapes`, or `only` some of them."""
    wanted = {name: shapes[name] for name in only or shapes}

    def is_read(name: str) -> bool:
        is_of_a_replaced_head = stored.base and name.startswith("head.")
        return name in wanted or not (name in shapes or is_of_a_replaced_head)

    tensors = read_tensors(stored, framework, is_read)
    with reading(stored.weights):
        found = {name: tuple(tensor.shape) for name, tensor in tensors.items()}
        if wrong := found.items() ^ wanted.items():
            name, _ = min(wrong)
            raise ValueError(
                f"the tensor {name} is {found.get(name, 'absent')}, "
                f"but by {hub.CONFIG} it should be {wanted.get(name, 'absent')}"
            )
        for name, tensor in tensors.items():
            if not np.isfinite(np.asarray(tensor)).all():
                raise ValueError(f"the tensor {name} holds NaN or infinity")
    return tensors


def read_tensors(stored: StoredModel, framework: Framework, is_read: Callable[[str], bool] = bool) -> Tensors:
    """In float32, with an adapter merged in. Those for torch map the file copy-on-write."""
    if stored.is_onnx:
        raise ModelError(f"{stored.name} is an ONNX export, which only runs on a CPU. Name the model that it is from.")
    library = import_module(framework)
    base = read_tensors(stored.base, framework, is_read) if stored.base else None
    rename = parakeet.our_name if stored.imported else lambda name: re.sub(r"\.(up|down)$", ".weight", name)
    with reading(stored.weights) as path, safe_open(path, framework) as file:
        names = [name for name in file.keys() if (ours := rename(name)) and is_read(ours)]  # noqa: SIM118
        tensors = {name: library.asarray(file.get_tensor(name), dtype=library.float32) for name in names}
        if base is not None:
            return merged(base, tensors)
        return parakeet.convert_tensors(tensors, library.concatenate) if stored.imported else tensors
