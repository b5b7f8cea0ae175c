"""All of a model folder but its weights. It is ours, an ONNX export of ours, or a Parakeet checkpoint."""

import json
import math
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import ValidationError
from safetensors import SafetensorError, safe_open

from speechconf.config import FORMAT_VERSION, ClassifierConfig, ModelConfig
from speechconf.errors import ModelError, UsageError
from speechconf.store import hub, parakeet
from speechconf.store.adapter import BaseName
from speechconf.text.tokenizer import Tokenizer

# Of any file but the weights. Parakeet's largest has 1 MB.
_MAX_FILE_BYTES = 64 * 10**6
_USER_DATA = re.compile(
    r"\nThe sentences that changed most:\n(?:\n*    (?:said|before|after):.*\n?)*"
    r"| of `.*`(?=, whose licence may apply)"
    r"|(?<=\)), from .*(?=, on (?:ONNX Runtime|PyTorch))"
    r"|(?<=steps\) on )`.*`: |(?<=Last validation), on `.*`(?=: )"
)


@dataclass(frozen=True)
class StoredModel:
    name: str
    """What the user called it."""
    folder: Path
    config: ModelConfig
    tokenizer: Tokenizer | None
    """A classifier has none."""
    imported: bool
    """Whether the tensors have the names of transformers and not ours."""
    base: "StoredModel | None" = None
    """What an adapter's tensors are merged into."""

    @property
    def is_onnx(self) -> bool:
        """Whether `export --format onnx` wrote it."""
        return (self.folder / hub.ONNX_WEIGHTS).exists() and not (self.folder / hub.WEIGHTS).exists()

    @property
    def weights(self) -> Path:
        return self.folder / (hub.ONNX_WEIGHTS if self.is_onnx else hub.WEIGHTS)

    @property
    def hub_name(self) -> BaseName | None:
        """None for a folder outside the Hub's cache, which nobody else could find."""
        found = hub.name_of(self.folder)
        return found and BaseName(name=found[0], revision=found[1])

    @property
    def title(self) -> str:
        """Its name without a path."""
        if self.hub_name:
            return self.hub_name.name
        return self.folder.resolve().name

    def count_parameters(self) -> int:
        """Those in its own file, which for an adapter are few."""
        tensors = safe_open(self.weights, "numpy")
        trainable = (name for name in tensors.keys() if not re.search(r"running_|num_batches|^frontend\.", name))  # noqa: SIM118
        return sum(math.prod(tensors.get_slice(name).get_shape()) for name in trainable)

    def card(self) -> str:
        """The README for a copy of this model, which keeps its origin and licence."""
        for name, revision in hub.PINNED_REVISIONS.items():
            if self.imported and self.folder.name == revision:
                return parakeet.card(name, revision)
        if (self.folder / hub.CARD).is_file():
            return read_card(self.folder / hub.CARD)
        return f"# {self.title}\n\nCopied from `{self.title}`, whose licence applies.\n"


def read_card(path: Path) -> str:
    """A model's README, without what the first release wrote there about the user's data."""
    return _USER_DATA.sub("", path.read_text(encoding="utf-8-sig", errors="replace"))


@contextmanager
def reading(path: Path) -> Iterator[Path]:
    """Report whatever is wrong with one file of a model as a `ModelError` that names it."""
    if not path.is_file():
        raise ModelError(f"{path} is missing: the folder is not a whole model. Copy or download it again.")
    try:
        yield path
    except ValidationError as error:
        first = error.errors()[0]
        place = filter(None, [str(path), ".".join(map(str, first["loc"]))])
        raise ModelError(f"{': '.join(place)}: {first['msg'].removeprefix('Value error, ')}.") from error
    except KeyError as error:
        raise ModelError(f"{path} lacks {error}. Copy or download the model again.") from error
    except (json.JSONDecodeError, UnicodeError, SafetensorError, RuntimeError, TypeError, AttributeError) as error:
        raise ModelError(f"{path} is damaged ({str(error).strip()}). Copy or download the model again.") from error
    except (ValueError, OverflowError) as error:
        raise ModelError(f"{path}: {error}.") from error


def open_model(model: str | os.PathLike[str]) -> StoredModel:
    folder = hub.locate(model, _read_config)
    if not (folder / hub.CONFIG).exists() and (folder / "model").is_dir():
        raise ModelError(f"{folder} is the folder of a run or a recipe. Name its model, {folder / 'model'}.")
    config, imported, base = _read_config(folder)
    for name in hub.FOREIGN_FRONTENDS:
        if imported and (folder / name).exists():
            with reading(folder / name) as path:
                parakeet.check_frontend(json.loads(_content(path)))
    head = config.head
    tokenizer = None if isinstance(head, ClassifierConfig) else _read_tokenizer(folder, imported, head.vocabulary_size)
    stored = StoredModel(str(model), folder, config, tokenizer, imported)
    with reading(stored.weights) as path, path.open("rb"):  # safetensors calls a forbidden file a missing one.
        if not stored.is_onnx:
            safe_open(path, "numpy")  # Checks the header against the file's size.
    return replace(stored, base=open_model(str(base))) if base else stored


def _content(path: Path) -> bytes:
    if path.stat().st_size > _MAX_FILE_BYTES:
        raise ValueError(f"it has more than {_MAX_FILE_BYTES // 10**6} MB, so it is not a model's {path.name}")
    return path.read_bytes()


def _read_config(folder: Path) -> tuple[ModelConfig, bool, BaseName | None]:
    """The settings, whether they are those of transformers, and an adapter's base."""
    with reading(folder / hub.CONFIG) as path:
        settings = json.loads(_content(path))
        if "format_version" not in settings and "model_type" in settings:
            return parakeet.convert_config(settings), True, None
        if isinstance(version := settings["format_version"], int) and version > FORMAT_VERSION:
            raise ValueError(
                f"the model has format version {version}, and this speechconf reads up to {FORMAT_VERSION}. "
                "Upgrade speechconf"
            )
        base = settings.pop("base", None)
        config = ModelConfig.model_validate_json(json.dumps(settings))
        return config, False, None if base is None else BaseName.model_validate(base)


def _read_tokenizer(folder: Path, imported: bool, size: int) -> Tokenizer:
    with reading(folder / (hub.FOREIGN_TOKENIZER if imported else hub.TOKENIZER)) as path:
        content = _content(path)
        tokenizer = parakeet.convert_tokenizer(json.loads(content)) if imported else Tokenizer(content)
        if len(tokenizer) != size:
            raise ValueError(f"it has {len(tokenizer)} tokens, but the model has {size}")
        tokenizer.decode(range(size))  # SentencePiece takes tokens that are not UTF-8, and fails once one is decoded.
    return tokenizer


def write_description(
    folder: Path, config: ModelConfig, tokenizer: Tokenizer | None, card: str, base: BaseName | None = None
) -> None:
    """All but the weights. A classifier has no tokenizer."""
    if (tokenizer is None) != isinstance(config.head, ClassifierConfig):
        raise UsageError("A recogniser is saved with its tokenizer, and a classifier with None in its place.")
    version = 3 if config.head.kind == "rnnt" else 2 if base or config.upsampling > 1 else 1
    settings = config.model_dump(mode="json") | {"format_version": version}
    settings |= {"base": base.model_dump()} if base else {}
    (folder / hub.CONFIG).write_text(json.dumps(settings, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")
    if tokenizer is not None:
        (folder / hub.TOKENIZER).write_bytes(bytes(tokenizer))
    (folder / hub.CARD).write_text(card, encoding="utf-8")
