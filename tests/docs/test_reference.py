"""The reference is what the docstrings say, and they cover every algorithm."""

import inspect

from programs import script
from snippets import ROOT

import pydpl as dpl

writer = script(ROOT / "docs" / "write_reference.py")


def test_the_page_is_current():
    assert writer.PAGE.read_text() == writer.page(), "Run: python docs/write_reference.py"


def test_every_algorithm_has_an_entry_with_an_example():
    public = (getattr(dpl, name) for name in dpl.__all__)
    algorithms = [each for each in public if getattr(each, "__module__", "").startswith("pydpl.algorithms")]
    page = writer.page()

    assert len(algorithms) > 80
    assert [each.__name__ for each in algorithms if f"### {each.__name__}\n" not in page] == []
    assert [each.__name__ for each in algorithms if ">>>" not in inspect.getdoc(each)] == []
