"""Finds a model's folder, and downloads it from the Hugging Face Hub when it has to."""

import os
import re
from collections.abc import Callable
from pathlib import Path

from speechconf.errors import ModelError
from speechconf.system import progress

PINNED_REVISIONS = {
    "nvidia/parakeet-ctc-0.6b": "ad09ba1cc62743fbc9814de5d2016fca9096485a",
    "nvidia/parakeet-tdt-0.6b-v3": "541d1f99c6b0c3cd0b11a95167540bb8edefd82b",
}
CONFIG, WEIGHTS, CARD = "config.json", "model.safetensors", "README.md"
TOKENIZER, FOREIGN_TOKENIZER = "tokenizer.model", "tokenizer.json"
FOREIGN_FRONTENDS = ("preprocessor_config.json", "processor_config.json")


def locate(model: str | os.PathLike[str], check_config: Callable[[Path], object]) -> Path:
    """The folder of `model`: itself, or the Hub cache's copy of `owner/name` or `owner/name@revision`.

    `check_config` is given the folder of a download, so that a model of another kind is refused before its weights.
    """
    if model == "":
        raise ModelError(f"The model's name is empty. {_choices()}")
    path = Path(os.path.expanduser(model))  # noqa: PTH111 - Path.expanduser raises for an unknown user.
    if path.is_dir():
        return path
    if path.exists():
        raise ModelError(f"{model} is a file. Name the model's folder, which holds {CONFIG} and {WEIGHTS}.")
    match = isinstance(model, str) and re.fullmatch(r"(\w[\w.-]*/\w[\w.-]*)(?:@([\w.-]+))?", model)
    if not match:
        raise ModelError(f"There is no model folder {model}. {_choices()}")
    name = match[1].lower() if match[1].lower() in PINNED_REVISIONS else match[1]
    revision = match[2] or PINNED_REVISIONS.get(name, "main")
    return _cached(name, revision) or _download(name, revision, check_config)


def name_of(folder: Path) -> tuple[str, str] | None:
    """The name and the commit of a folder in the Hub's cache."""
    found = re.search(r"/models--(\w[\w.-]*?)--(\w[\w.-]*)/snapshots/([0-9a-f]{40})$", folder.absolute().as_posix())
    return (f"{found[1]}/{found[2]}", found[3]) if found else None


def _cached(name: str, revision: str) -> Path | None:
    """The client's own look-up would import all its network code, which is a fifth of the time for one clip."""
    from huggingface_hub.constants import HF_HUB_CACHE

    repository = Path(HF_HUB_CACHE, f"models--{name.replace('/', '--')}")
    branch = repository / "refs" / revision
    folder = repository / "snapshots" / (branch.read_text() if branch.is_file() else revision)
    # A download may have been cut short, or another program may have fetched the weights and not the rest.
    if not all((folder / file).exists() for file in (CONFIG, WEIGHTS)):
        return None
    has_tokenizer = any((folder / file).exists() for file in (TOKENIZER, FOREIGN_TOKENIZER))
    return folder if has_tokenizer or b'"classifier"' in (folder / CONFIG).read_bytes() else None


def _choices() -> str:
    return f"Name a folder or a model on the Hugging Face Hub, such as {' or '.join(PINNED_REVISIONS)}."


def _download(name: str, revision: str, check_config: Callable[[Path], object]) -> Path:
    from huggingface_hub import constants, errors, get_hf_file_metadata, hf_hub_download, hf_hub_url

    def fetch(file: str) -> Path:
        return Path(hf_hub_download(name, file, revision=revision))

    def exists(file: str) -> bool:
        try:
            get_hf_file_metadata(hf_hub_url(name, file, revision=revision))
        except errors.HfHubHTTPError as error:
            # By the status alone: the client knows a missing file by a header that mirrors leave out.
            if error.response.status_code != 404:
                raise
            return False
        return True

    try:
        # A download would go on retrying for half a minute where there is no network at all.
        get_hf_file_metadata(hf_hub_url(name, WEIGHTS, revision=revision))
        check_config(fetch(CONFIG).parent)
        for file in (TOKENIZER, FOREIGN_TOKENIZER, *FOREIGN_FRONTENDS):
            if exists(file):
                fetch(file)
        progress.note(f"Downloading {name} (first use only)")
        return fetch(WEIGHTS).parent
    except ModelError:
        raise
    except errors.HfHubHTTPError as error:
        raise ModelError(
            f"{name} is not a folder, and the Hugging Face Hub does not serve it "
            f"(HTTP {error.response.status_code}). {_choices()}"
        ) from error
    except Exception as error:  # The client passes on the exceptions of whichever transport it uses.
        if isinstance(error, OSError) and error.errno and not isinstance(error, ConnectionError):
            raise ModelError(
                f"Cannot download {name} into {constants.HF_HUB_CACHE}: {error.strerror}. "
                "Set HF_HOME to a folder that has room and can be written."
            ) from error
        raise ModelError(
            f"{name} is not a folder and could not be downloaded from the Hugging Face Hub "
            f"({type(error).__name__}). Check the network and HF_HUB_OFFLINE, or name a model folder."
        ) from error
