"""A stand-in for one CUDA card, so that a CPU takes the branches for a GPU, and fails where a card would.

A tensor is on the card if its storage is marked, which views, parameters and copies of modules all follow. It then
reports `cuda:0`, and refuses numpy and the host's tensors. Backward passes are not checked, and the arithmetic,
autocast's choices included, is the CPU's. There are no streams, graphs or kernels.
"""

import threading
from contextlib import contextmanager, nullcontext
from types import SimpleNamespace

import pytest
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

CARD, HOST = torch.device("cuda", 0), torch.device("cpu")
PROPERTIES = {Tensor.device: CARD, Tensor.is_cuda: True, Tensor.is_cpu: False}
MAY_MIX = {"copy_", "ctc_loss", "__set__", "_has_compatible_shallow_copy_type", "view_as", "expand_as"}
CUDA = {
    "is_available": True,
    "device_count": 1,
    "current_device": 0,
    "get_device_name": "a stand-in",
    "get_device_capability": (8, 0),
    "get_arch_list": ["sm_80"],
    "mem_get_info": (2**33, 2**33),
    "is_current_stream_capturing": False,
    "device": nullcontext(),
} | dict.fromkeys(["set_device", "manual_seed", "manual_seed_all", "empty_cache", "synchronize"])


def _on_card(tensor):
    return hasattr(tensor.untyped_storage(), "on_card")


def _tensors(tree):
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, Tensor)]


def _moved(name, tensor, arguments, options):
    other = next(iter(_tensors(arguments)), None)
    if name != "to":
        device, dtype = (CARD if name == "cuda" else HOST), None
    elif other is not None:
        device, dtype = (CARD if _on_card(other) else HOST), other.dtype
    else:
        device, dtype, *_ = torch._C._nn._parse_to(*arguments, **{k: v for k, v in options.items() if k != "copy"})
    to_card = _on_card(tensor) if device is None else device.type == "cuda"
    copy = options.get("copy", False) or to_card != _on_card(tensor)
    layout = options.get("memory_format", torch.preserve_format)
    result = tensor.to(HOST if to_card else device, dtype, copy=copy, memory_format=layout)
    if to_card:
        result.untyped_storage().on_card = True
    return result


def _check(name, arguments, options, tensors):
    """For a call that has a tensor on the card."""
    if name in ("numpy", "__array__"):
        raise TypeError("can't convert cuda:0 device type tensor to numpy")
    if name in ("__getitem__", "__setitem__") and _on_card(arguments[0]):
        return  # Indices and values may come from the host.
    if options.get("generator") or (name not in MAY_MIX and any(t.ndim and not _on_card(t) for t in tensors)):
        raise RuntimeError(f"{name} expected all tensors to be on the same device, but found cuda:0 and cpu")


class _Card(TorchFunctionMode):
    def __torch_function__(self, function, types, arguments=(), options=None):
        name, options = getattr(function, "__name__", ""), dict(options or {})
        if name == "__get__" and function.__self__ in PROPERTIES and _on_card(arguments[0]):
            return PROPERTIES[function.__self__]
        if name in ("to", "cpu", "cuda"):
            return _moved(name, arguments[0], arguments[1:], options)
        options.pop("pin_memory", None)
        tensors = _tensors(arguments[0] if name == "__deepcopy__" else (arguments, options))
        to_card = any(map(_on_card, tensors))
        if options.get("device") is not None and name != "_parse_to":
            if to_card := torch.device(options["device"]).type == "cuda":
                options["device"] = HOST
            tensors = []
        if to_card:
            _check(name, arguments, options, tensors)
        result = function(*arguments, **options)
        if to_card and name != "copy_":
            for tensor in _tensors(result):
                tensor.untyped_storage().on_card = True
        return result


@contextmanager
def fake_cuda():
    """It holds for this thread, and for those that are started meanwhile."""
    run, group = threading.Thread.run, torch._C._group_tensors_by_device_and_dtype

    def run_with_card(thread):
        with _Card():
            run(thread)

    def grouped(lists, with_indices):
        groups = group(lists, with_indices).items()
        return {(members[0][0][0].device, dtype): members for (_, dtype), members in groups}

    def on_host(function):
        return lambda device_type, *arguments, **options: function("cpu", *arguments, **options)

    with pytest.MonkeyPatch.context() as patch, _Card():
        driver = SimpleNamespace(cuInit=lambda _: 0)
        patch.setattr("speechconf.engines.choice.ctypes", SimpleNamespace(CDLL=lambda _: driver))
        patch.setattr("speechconf.engines.create.fast_paths", lambda *_: frozenset())
        patch.setattr("speechconf.training.group.Group.fast_paths", frozenset())
        patch.setattr(threading.Thread, "run", run_with_card)
        patch.setattr(torch._C, "_group_tensors_by_device_and_dtype", grouped)
        for name in "autocast", "is_autocast_enabled", "get_autocast_dtype":
            patch.setattr(torch, name, on_host(getattr(torch, name)))
        patch.setattr(torch.amp, "autocast", torch.autocast)
        patch.setattr(torch.accelerator, "current_accelerator", lambda **_: None)
        for name, answer in CUDA.items():
            patch.setattr(torch.cuda, name, lambda *_, answer=answer, **__: answer)
        yield
