"""Settings from a YAML file and `key=value` overrides. A mistake is named with its line."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError
from rapidfuzz.fuzz import ratio

from speechconf.config import ClassifierConfig, CtcConfig, EncoderConfig, FrontendConfig, TdtConfig
from speechconf.errors import UsageError
from speechconf.text.files import read_lines
from speechconf.training.settings import PRESETS, SMALL_DATA, TrainSettings

_MAX_VALUES, _MAX_CHARACTERS = 10_000, 100_000
# People write AdamW and Noam.
_CHOICES = ("kind", "preset", "device", "precision", "block", "pooling", "statistics", "subsampling", "conv_norm")
_NOTHING = ("", "~", "null", "Null", "NULL")
_DEMANDS = {
    "tuple_type": "write a list, such as [1, 2]",
    "path_type": "name one path. `speechconf prepare` joins several corpora",
    **dict.fromkeys(["model_type", "dict_type"], "that is a section, so name a setting in it"),
    **dict.fromkeys(["missing", "too_short", "too_long"], "the list has the wrong number of values"),
}
_SECTIONS: list[tuple[str, Any]] = [
    ("", TrainSettings),
    *((f"{name}.", field.annotation) for name, field in TrainSettings.model_fields.items()),
    ("model.encoder.", EncoderConfig),
    ("model.frontend.", FrontendConfig),
    *(("model.head.", kind) for kind in (CtcConfig, TdtConfig, ClassifierConfig)),
]
_NAMES = [prefix + name for prefix, section in _SECTIONS for name in getattr(section, "model_fields", ())]

Key = tuple[str, ...]


def read_settings(config: str, overrides: Sequence[str] = ()) -> TrainSettings:
    """`config` is a YAML file or the name of a preset."""
    values: dict[str, Any] = deepcopy(SMALL_DATA) if config == "conformer-xs" else {}
    places: dict[Key, str] = {}
    changes = [(("model", "preset"), config)] if config in PRESETS else _from_file(Path(config), places)
    for override in overrides:
        changes += _from_override(override, places)
    for path, value in changes:
        _assign(values, path, value)
    try:
        return TrainSettings.model_validate({"data": {}, "model": {}} | values, strict=False)
    except ValidationError as error:
        # A default that follows from a faulty setting is no mistake of its own.
        faults = [fault for fault in error.errors() if fault["type"] != "default_factory_not_called"]
        raise UsageError("\n".join(_explained(fault, places) for fault in faults)) from None


def _from_file(path: Path, places: dict[Key, str]) -> list[tuple[Key, Any]]:
    if not path.exists():
        raise UsageError(f"There is no file {path}. Name a YAML file, or a preset: {', '.join(PRESETS)}.")
    text = ""
    for _, line in read_lines(path):
        if len(text := f"{text}{line}\n") > _MAX_CHARACTERS:
            raise UsageError(f"{path} has over {_MAX_CHARACTERS:,} characters. Name the run's settings, not its data.")
    # YAML takes neither the tabs that editors insert, nor the hard spaces of a web page.
    changes = _Parser(f"{path}, line {{}}", places).parse(text.expandtabs().replace("\xa0", " "), ())
    if not all(key for key, _ in changes):
        raise UsageError(f"{path} holds no settings. Write lines such as `output: my_run`.")
    return sorted(changes, key=lambda change: change[1] is not None)  # An empty section undoes no other line.


def _from_override(override: str, places: dict[Key, str]) -> list[tuple[Key, Any]]:
    key, equals, text = override.partition("=")
    if not (key and equals):
        raise UsageError(f"{override!r} is not a setting. Write key=value, such as schedule.epochs=10.")
    places[path := tuple(key.split("."))] = "the command line"
    # Only a list or a section is YAML: a path may hold a colon or a hash.
    if text[:1] + text[-1:] in ("[]", "{}"):
        return _Parser("the command line", places).parse(text, path)
    return [(path, None if text in _NOTHING else text)]


def _assign(section: dict[str, Any], path: Key, value: Any) -> None:
    """A setting or a section that is left empty takes its default."""
    for name in path[:-1]:
        if not isinstance(section.get(name), dict):
            section[name] = {}
        section = section[name]
    section.pop(path[-1], None)
    if value is not None or ".".join(path) not in _NAMES:  # To YAML, the mistake {epochs:3} is a name with no value.
        section[path[-1]] = value.lower() if path[-1] in _CHOICES and isinstance(value, str) else value


def _explained(fault: Any, places: dict[Key, str]) -> str:
    path = tuple(part for part in fault["loc"] if isinstance(part, str))
    if path[:2] == ("model", "head"):  # pydantic puts the head's kind in the path.
        path = path[:2] + path[3:]
    name = ".".join(path)
    if fault["type"] == "missing" and isinstance(fault["loc"][-1], str):
        line = f"{name} is not set. Set it in the file, or add {name}=... to the command."
    elif fault["type"] == "extra_forbidden":
        line = f"there is no setting {name}. {_guess(name)}"
    else:
        value = "" if isinstance(fault["input"], dict) else f" is {fault['input']!r}"
        line = f"{name}{value}: {_DEMANDS.get(fault['type'], fault['msg']).removeprefix('Value error, ')}."
    return f"{places[path]}: {line}" if path in places else line


def _guess(name: str) -> str:
    """The setting that is meant, which may be in another section."""
    likeness = {known: ratio(name.lower().split(".")[-1], known.split(".")[-1]) for known in _NAMES if known != name}
    best = max(likeness, key=lambda known: (likeness[known], ratio(name, known)))
    return f"Do you mean {best}?" if likeness[best] > 65 else "See docs/training.md."


class _Parser:
    """Keeps each value as text for its setting to interpret. YAML's own guesses make `1e-3` text and `no` false."""

    def __init__(self, place: str, places: dict[Key, str]) -> None:
        """`place` may have `{}` for a line's number. `places` is filled with that of each setting."""
        self._place, self._places = place, places
        self._seen: set[Key] = set()
        self._values = 0

    def parse(self, text: str, path: Key) -> list[tuple[Key, Any]]:
        try:
            node = yaml.compose(text, yaml.BaseLoader)
            return list(self._settings(node, path)) if node else []
        except yaml.MarkedYAMLError as error:
            advice = "Write `key: value`, indent evenly, and put a path with backslashes in single quotes."
            raise UsageError(f"{self._at(error.problem_mark)}: not valid YAML ({error.problem}). {advice}") from None
        except (yaml.YAMLError, RecursionError, ValueError, OverflowError) as error:
            raise UsageError(f"{self._at(None)}: not valid YAML ({error}).") from None

    def _settings(self, node: yaml.Node, path: Key) -> Iterator[tuple[Key, Any]]:
        value = self._value(node)
        if not isinstance(node, yaml.MappingNode):
            yield path, value
            return
        for key, child in node.value:
            # The manual names settings with dots, and people copy that into a file.
            name = (*path, *str(self._value(key)).split("."))
            if name in self._seen:
                raise UsageError(f"{self._at(key.start_mark)}: {'.'.join(name)} is set twice. Remove one.")
            self._seen.add(name)
            self._places[name] = self._at(key.start_mark)
            yield from self._settings(child, name)

    def _value(self, node: yaml.Node) -> Any:
        self._values += 1  # A few aliases can stand for billions.
        if self._values > _MAX_VALUES:
            raise UsageError(f"{self._at(node.start_mark)}: settings hold at most {_MAX_VALUES:,} values.")
        if isinstance(node, yaml.ScalarNode):
            return None if node.value in _NOTHING and not node.style else node.value
        return list(map(self._value, node.value)) if isinstance(node, yaml.SequenceNode) else {}

    def _at(self, mark: Any) -> str:
        return self._place.replace("{}", str(mark.line + 1 if mark else 1))
