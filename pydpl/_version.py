"""The installed version. In a checkout that is not installed, it is the one in pyproject.toml."""

import importlib.metadata
import tomllib
from pathlib import Path

try:
    __version__ = importlib.metadata.version("pydpl")
except importlib.metadata.PackageNotFoundError:
    __version__ = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]["version"]
