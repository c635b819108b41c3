"""The reference is what the docstrings say, and they cover every public name."""

import inspect

from programs import script
from snippets import ROOT

import pydpl as dpl

writer = script(ROOT / "docs" / "write_reference.py")


def test_the_page_is_current():
    assert writer.PAGE.read_text() == writer.page(), "Run: python docs/write_reference.py"


def test_every_public_name_has_an_entry():
    page = writer.page()

    assert [name for name in writer.PUBLIC_NAMES.values() if page.count(f"### {name}\n") != 1] == []


def test_every_algorithm_has_an_example():
    public = (getattr(dpl, name) for name in dpl.__all__)
    algorithms = [each for each in public if getattr(each, "__module__", "").startswith("pydpl.algorithms")]

    assert len(algorithms) > 80
    assert [each.__name__ for each in algorithms if ">>>" not in inspect.getdoc(each)] == []
