"""In the porting table, NumPy's and pydpl's calls in a row agree."""

import re

import numpy as np
import pytest
from snippets import ROOT, snippets_in

import pydpl as dpl

PAGE = ROOT / "docs" / "porting.md"
ROWS = re.findall(r"^\| `([^`]+)` \|[^|\n]*\| `(dpl\.[^`]+)` \|$", PAGE.read_text(), re.M)


def test_no_row_is_missed():
    table = PAGE.read_text().partition("| NumPy | Thrust | pydpl |\n")[2].partition("\n\n")[0]

    assert len(ROWS) == table.count("\n") > 0


@pytest.mark.parametrize(("theirs", "ours"), ROWS, ids=[theirs for theirs, _ in ROWS])
def test_row(theirs, ours):
    names = {"np": np, "dpl": dpl}
    snippets_in(PAGE)[0].run(names)

    assert np.array_equal(eval(ours, names), eval(theirs, names))
