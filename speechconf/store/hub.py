"""Finds a model's folder, and downloads it from the Hugging Face Hub when it has to."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from speechconf.errors import ModelError
from speechconf.system import progress

if TYPE_CHECKING:
    from huggingface_hub.errors import HfHubHTTPError

PINNED_REVISIONS = {
    "nvidia/parakeet-ctc-0.6b": "ad09ba1cc62743fbc9814de5d2016fca9096485a",
    "nvidia/parakeet-tdt-0.6b-v3": "541d1f99c6b0c3cd0b11a95167540bb8edefd82b",
}
CONFIG, WEIGHTS, CARD = "config.json", "model.safetensors", "README.md"
ONNX_WEIGHTS = "weights.bin"
TOKENIZER, FOREIGN_TOKENIZER = "tokenizer.model", "tokenizer.json"
FOREIGN_FRONTENDS = ("preprocessor_config.json", "processor_config.json")
_TEMPORARY_STATUSES = (408, 429, 500, 502, 503, 504)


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

    def require(file: str) -> None:
        """The client's retries honour the Hub's headers, but would take half a minute where there is no network."""
        url = hf_hub_url(name, file, revision=revision)
        try:
            get_hf_file_metadata(url)
        except errors.HfHubHTTPError as error:
            if error.response.status_code not in _TEMPORARY_STATUSES:
                raise
            get_hf_file_metadata(url, retry_on_errors=True)

    def exists(file: str) -> bool:
        try:
            require(file)
        except errors.HfHubHTTPError as error:
            # By the status alone: the client knows a missing file by a header that mirrors leave out.
            if error.response.status_code != 404:
                raise
            return False
        return True

    try:
        require(WEIGHTS)
        check_config(fetch(CONFIG).parent)
        for file in (TOKENIZER, FOREIGN_TOKENIZER, *FOREIGN_FRONTENDS):
            if exists(file):
                fetch(file)
        progress.note(f"Downloading {name} (first use only)")
        return fetch(WEIGHTS).parent
    except ModelError:
        raise
    except Exception as error:  # The client passes on the exceptions of whichever transport it uses.
        for cause in error, error.__cause__:  # A download reports a refusal as a file that is not in the cache.
            if isinstance(cause, errors.HfHubHTTPError):
                raise ModelError(_refusal(name, revision, cause)) from error
        if isinstance(error, OSError) and error.errno and not isinstance(error, ConnectionError):
            raise ModelError(
                f"Cannot download {name} into {constants.HF_HUB_CACHE}: {error.strerror}. "
                "Set HF_HOME to a folder that has room and can be written."
            ) from error
        raise ModelError(
            f"{name} is not a folder and could not be downloaded from the Hugging Face Hub "
            f"({type(error).__name__}). Check the network and HF_HUB_OFFLINE, or name a model folder."
        ) from error


def _refusal(name: str, revision: str, error: "HfHubHTTPError") -> str:
    status, headers = error.response.status_code, error.response.headers
    code, log_in = headers.get("X-Error-Code"), "run `hf auth login` or set HF_TOKEN"
    if status == 429:
        cause = f"the Hub is limiting your requests. Try again in a few minutes. For a higher limit, {log_in}"
    elif status in _TEMPORARY_STATUSES:
        cause = "the Hub is unavailable. Try again later"
    elif code == "GatedRepo":
        cause = f"the model is gated. Accept its terms on its page, and then {log_in}"
    elif status == 401 and "Invalid credentials" in headers.get("X-Error-Message", ""):
        cause = "the Hub rejects your token. Renew it, or remove it with `hf auth logout` and unset HF_TOKEN"
    elif code == "RevisionNotFound":
        cause = f"it has no revision {revision}"
    elif code == "EntryNotFound":
        cause = f"it has no {error.response.url.path.rpartition('/')[2]}. Name a model in safetensors format"
    elif status in (401, 404):  # To an anonymous request, a missing model and a private one are both 401.
        return (
            f"{name} is not a folder, and the Hugging Face Hub has no public model of that name (HTTP {status}). "
            f"For a private one, {log_in}. {_choices()}"
        )
    else:
        cause = "the Hub or a proxy refuses the request. Check your token's permissions and HF_ENDPOINT"
    return f"Cannot download {name} (HTTP {status}): {cause}."
