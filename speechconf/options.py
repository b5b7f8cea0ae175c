"""Choices and defaults that the API and the command line share. Nothing heavy is imported here."""

from typing import Literal

DEFAULT_MODEL = "nvidia/parakeet-tdt-0.6b-v3"
Precision = Literal["auto", "float32", "bfloat16", "int8"]
