"""`speechconf info`"""

import json
from typing import Annotated

import typer

from speechconf.cli import shared


def info(
    model: Annotated[
        str | None, typer.Option(metavar="M", help="Also describe this model, downloading it if need be.")
    ] = None,
    as_json: shared.JsonOption = False,
) -> None:
    """Show the versions, hardware and caches in use, and describe a model."""
    import platform
    from importlib.metadata import version

    from huggingface_hub.constants import HF_HUB_CACHE

    from speechconf.engines.choice import has_cuda, usable_gpus
    from speechconf.engines.heads import head_of
    from speechconf.engines.ort.cache import cache_root
    from speechconf.options import DEFAULT_MODEL
    from speechconf.store import open_model
    from speechconf.system import ranks
    from speechconf.system.extras import has_torch

    facts: dict[str, object] = {
        "speechconf": version("speechconf"),
        "torch": version("torch") if has_torch() else None,
        "onnxruntime": version("onnxruntime"),
        "python": platform.python_version(),
        "platform": platform.platform(),
        "cores": ranks.usable_cores(),
        "gpus": usable_gpus(),
        "default_device": "cuda" if has_cuda() else "cpu",
        "default_model": DEFAULT_MODEL,
        "download_cache": HF_HUB_CACHE,
        "engine_cache": str(cache_root()),
    }
    if model:
        stored = open_model(model)
        config = stored.config
        facts |= {"model": model, "folder": str(stored.folder)}
        facts |= {} if stored.is_onnx else {"parameters": stored.count_parameters()}
        facts |= {"adapter_of": stored.base.name} if stored.base else {}
        facts |= {"head": config.head.kind, **head_of(config).facts()}
        facts |= {"statistics": config.frontend.statistics, "mel_bins": config.mel_bins}
        facts |= config.encoder.model_dump() if config.encoder else {}
    if as_json:
        print(json.dumps(facts))
    else:
        for name, value in facts.items():
            if value is None:
                value = "not installed"
            elif isinstance(value, tuple):
                value = ", ".join(map(str, value))
            print(f"{name.replace('_', ' '):22}{f'{value:,}' if type(value) is int else value}")
