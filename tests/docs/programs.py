"""Loads the repository's scripts, which are in no package."""

import importlib.util

from snippets import ROOT


def script(path):
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def example(name):
    return script(ROOT / "examples" / f"{name}.py")
