"""Runs benchmark rows: python -m tools.benchmark ROW... [OPTION...]

Name the rows first. `ROW --help` shows a row's options, and docs/performance.md has the results.
"""

import argparse
import inspect
import json
import os
import pkgutil
import platform
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from importlib.metadata import distributions
from itertools import takewhile
from pathlib import Path
from types import UnionType
from typing import Any, Literal, get_args, get_origin
from unittest import mock

from speechconf.errors import SpeechconfError
from speechconf.system.atomic import check_outputs, new_file
from tools.benchmark import GROUPS, ROWS, Result

_LIBRARIES = "onnxruntime", "torch", "transformers", "triton"


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser("python -m tools.benchmark ROW...", formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--list", action="store_true", help="show the rows")
    parser.add_argument("--json", type=Path, help="rewritten after each result")
    parser.add_argument("--work", type=Path, help="keep the generated inputs and models in this folder")
    named = list(takewhile(lambda argument: not argument.startswith("-"), arguments))
    if unknown := set(named).difference(ROWS, GROUPS):
        parser.error(f"there is no row {min(unknown)}: see --list")
    names = [row for name in named for row in GROUPS.get(name, [name])]
    rows = {name: pkgutil.resolve_name(f"tools.benchmark.{ROWS[name][0]}") for name in names}
    parser.description = "\n\n".join(f"{name}: {inspect.getdoc(row) or ROWS[name][1]}" for name, row in rows.items())
    parser.description = parser.description or __doc__
    _add_options(parser, [option for row in rows.values() for option in _options(row)])
    given = vars(parser.parse_args(arguments[len(named) :]))
    if given["list"] or not rows:
        print(*(f"{name:18}{summary}" for name, (_, summary) in ROWS.items()), sep="\n")
        print(*(f"{name:18}Short for: {' '.join(group)}" for name, group in GROUPS.items()), sep="\n")
        return 0

    check_outputs(given["json"], overwrite=True)
    versions = {found.name: found.version for name in _LIBRARIES for found in distributions(name=name)}
    results: dict[str, list[Result]] = {}
    report = {"arguments": list(arguments), "python": platform.python_version(), "versions": versions, "rows": results}
    with tempfile.TemporaryDirectory() as scratch:
        given["work"] = (given["work"] or Path(scratch)).resolve()
        given["work"].mkdir(parents=True, exist_ok=True)
        for name, row in rows.items():
            print(f"\n## {name}", flush=True)
            with mock.patch.dict(os.environ):  # What a row sets there must not reach the next.
                for result in _call(row, given):
                    _show(result, results.setdefault(name, []))
                    results[name].append(result)
                    if given["json"]:
                        with new_file(given["json"]) as file:
                            json.dump(report, file, indent=2, default=lambda number: number.item())
    return int(any("failed" in result for row in results.values() for result in row))


def _is_group(option: inspect.Parameter) -> bool:
    return getattr(option.annotation, "__module__", "").startswith("tools.")


def _options(function: Callable) -> Iterator[inspect.Parameter]:
    for option in inspect.signature(function).parameters.values():
        yield from _options(option.annotation) if _is_group(option) else [option]


def _add_options(parser: argparse.ArgumentParser, options: Sequence[inspect.Parameter]) -> None:
    """Rows share an option of the same name, and each keeps its own default."""
    required = {option.name for option in options if option.default is option.empty}
    for name, option in {option.name: option for option in options if option.name != "work"}.items():
        kind = get_args(option.annotation)[0] if isinstance(option.annotation, UnionType) else option.annotation
        settings: dict[str, Any] = {"default": argparse.SUPPRESS, "required": name in required}
        if get_origin(kind) is Sequence:
            (kind,), settings["nargs"] = get_args(kind), "+"
        if get_origin(kind) is Literal:
            kind, settings["choices"] = str, get_args(kind)
        settings |= {"action": "store_true"} if kind is bool else {"type": kind}
        note = "required" if name in required else f"default: {option.default}"
        parser.add_argument(f"--{name.replace('_', '-')}", help=note, **settings)


def _call(function: Callable, given: dict[str, Any]) -> Any:
    options = inspect.signature(function).parameters.values()
    groups = {option.name: _call(option.annotation, given) for option in options if _is_group(option)}
    return function(**{option.name: given[option.name] for option in options if option.name in given} | groups)


def _show(result: Result, earlier: Sequence[Result]) -> None:
    """As a line of a Markdown table, with a header where the columns change."""
    if not earlier or list(result) != list(earlier[-1]):
        print(f"\n| {' | '.join(result)} |\n{'|---' * len(result)}|")
    print(f"| {' | '.join(map(_cell, result.values()))} |", flush=True)


def _cell(value: object) -> str:
    if isinstance(value, list | tuple):
        return ", ".join(map(_cell, value))
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    return "" if value is None else str(value)


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except SpeechconfError as error:
        sys.exit(f"error: {error}")
