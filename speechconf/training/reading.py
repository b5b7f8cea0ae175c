"""Settings from a YAML file and `key=value` overrides. A mistake is named with its line."""

import difflib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from speechconf.errors import UsageError
from speechconf.text.files import read_lines
from speechconf.training.settings import PRESETS, SMALL_DATA, TrainSettings

_MAX_VALUES = 10_000
# People write AdamW and Noam.
_CHOICES = ("kind", "preset", "device", "precision", "block", "pooling", "statistics", "subsampling", "conv_norm")
_NOTHING = ("", "~", "null", "Null", "NULL")

Key = tuple[str, ...]


def read_settings(config: str, overrides: Sequence[str] = ()) -> TrainSettings:
    """`config` is a YAML file or the name of a preset."""
    reader = _Reader()
    values: Any = {"model": {"preset": config}} | (SMALL_DATA if config == "conformer-xs" else {})
    if config not in PRESETS:
        if not Path(config).exists():
            raise UsageError(f"There is no file {config}. Name a YAML file, or a preset: {', '.join(PRESETS)}.")
        values = reader.parse("\n".join(line for _, line in read_lines(Path(config))), f"{config}, line {{}}", ())
        if not isinstance(values := values or {}, dict):
            raise UsageError(f"{config} holds no settings. Write lines such as `output: my_run`.")
    for override in overrides:
        key, equals, text = override.partition("=")
        if not (key and equals):
            raise UsageError(f"{override!r} is not a setting. Write key=value, such as schedule.epochs=10.")
        path = tuple(key.split("."))
        # Only a list or a section is YAML: a path may hold a colon or a hash.
        if text[:1] + text[-1:] in ("[]", "{}"):
            value = reader.parse(text, "the command line", path)
        else:
            value = None if text in _NOTHING else text
        reader.places[path] = "the command line"
        for part in reversed(path):
            value = {part: value}
        values = _merged(values, value)
    try:
        return TrainSettings.model_validate(_merged({"data": {}}, values), strict=False)
    except ValidationError as error:
        raise UsageError(explain(error, _names_beside, reader.places)) from None


def _merged(settings: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """A setting or a section that is left empty takes its default."""
    merged = dict(settings)
    for name, change in changes.items():
        before = merged.pop(name, None)
        if isinstance(change, dict):
            merged[name] = _merged(before if isinstance(before, dict) else {}, change)
        elif change is not None:
            merged[name] = change.lower() if name in _CHOICES and isinstance(change, str) else change
    return merged


def explain(
    error: ValidationError, names_beside: Callable[[Key], list[str]], places: dict[Key, str], prefix: Key = ()
) -> str:
    """One line for each mistake in the settings."""
    lines = []
    for fault in error.errors():
        path = tuple(part for part in fault["loc"] if isinstance(part, str))
        name = ".".join(prefix + path)
        if fault["type"] == "missing" and len(path) == len(fault["loc"]):
            line = f"{name} is not set. Set it in the file, or add {name}=... to the command."
        elif fault["type"] == "extra_forbidden":
            close = difflib.get_close_matches(path[-1].lower(), names_beside(path), 1, 0.5)
            line = f"there is no setting {name}. " + (f"Do you mean {close[0]}?" if close else "See docs/training.md.")
        else:
            value = "" if isinstance(fault["input"], dict) else f" is {fault['input']!r}"
            line = f"{name}{value}: {fault['msg'].removeprefix('Value error, ')}."
        lines.append(f"{places[path]}: {line}" if path in places else line)
    return "\n".join(lines)


def _names_beside(path: Key) -> list[str]:
    model: Any = TrainSettings
    for part in path[:-1]:
        model = getattr(getattr(model, "model_fields", {}).get(part), "annotation", None)
    return list(getattr(model, "model_fields", {}))


class _Reader:
    """Keeps each value as text for its setting to interpret. YAML's own guesses make `1e-3` text and `no` false."""

    def __init__(self) -> None:
        self.places: dict[Key, str] = {}
        self._values = 0

    def parse(self, text: str, place: str, path: Key) -> Any:
        try:
            node = yaml.compose(text, yaml.BaseLoader)
            return None if node is None else self._value(node, place, path)
        except yaml.MarkedYAMLError as error:
            where = _place(place, error.problem_mark)
            raise UsageError(
                f"{where}: not valid YAML ({error.problem}). Indent with spaces, as `key: value`."
            ) from None
        except (yaml.YAMLError, RecursionError) as error:
            raise UsageError(f"{_place(place, None)}: not valid YAML ({error}).") from None

    def _value(self, node: yaml.Node, place: str, path: Key) -> Any:
        self._values += 1
        if self._values > _MAX_VALUES:
            raise UsageError(f"{_place(place, node.start_mark)}: settings hold at most {_MAX_VALUES:,} values.")
        if isinstance(node, yaml.ScalarNode):
            return None if node.value in _NOTHING and not node.style else node.value
        if isinstance(node, yaml.SequenceNode):
            return [self._value(item, place, path) for item in node.value]
        section = {}
        for key, value in node.value:
            name, where = str(key.value), _place(place, key.start_mark)
            if name in section:
                raise UsageError(f"{where}: {'.'.join((*path, name))} is set twice. Remove one.")
            self.places[*path, name] = where
            section[name] = self._value(value, place, (*path, name))
        return section


def _place(pattern: str, mark: Any) -> str:
    return pattern.replace("{}", str(mark.line + 1 if mark else 1))
