"""The metadata is in pyproject.toml. pip names the versions of Python that it allows, and this adds the reason."""

import sys

from setuptools import setup

if sys.version_info[:2] > (3, 14):
    sys.exit("speechconf needs Python 3.14, since ONNX Runtime has no build for a newer one: uv venv --python 3.14")

setup()
