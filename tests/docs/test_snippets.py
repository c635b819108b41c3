"""Every Python block of the manual runs, and gives the results that it shows."""

import os
from unittest import mock

import numpy as np
import pytest
import snippets
from launching import run_on_ranks
from snippets import PAGES, ROOT, snippets_in

import pydpl as dpl

STACKS = {"cuda", "sycl", "dpex", "mpi"}


def runs_of_pages():
    """Yield each page with each set of needs that it has, on each device that could meet them."""
    for page in PAGES:
        for needs in sorted({each.needs for each in snippets_in(page) if "mpi" not in each.needs}, key=sorted):
            devices = ["cuda"] if "cuda" in needs else ["sycl"] if needs & {"sycl", "dpex"} else ["sycl", "cuda"]
            for device in devices:
                yield pytest.param(page, needs, device, id="-".join([page.stem, *sorted(needs - {device}), device]))


@pytest.mark.parametrize(("page", "needs", "device_name"), list(runs_of_pages()))
def test_page(page, needs, device_name, named_policy, request, monkeypatch, tmp_path):
    if ("dpex" in needs) != (request.config.getoption("--sycl-compiler") == "dpex"):
        pytest.skip("`make test-dpex` runs the blocks that need numba-dpex, and only those")
    gpu = named_policy(device_name)
    if device_name == "cuda":
        for module in needs - STACKS:
            pytest.importorskip(module)
    names = {"__name__": "__main__"} | ({} if page.parent == ROOT else {"np": np, "dpl": dpl, "gpu": gpu})
    blocks = snippets_in(page)
    last = max(each.line for each in blocks if each.needs == needs)
    monkeypatch.chdir(tmp_path)

    with mock.patch.dict(os.environ):
        for each in blocks:
            if each.line <= last and each.needs in (needs, set()):
                each.run(names)


@pytest.mark.parametrize(
    "block",
    [each for page in PAGES for each in snippets_in(page) if "mpi" in each.needs],
    ids=lambda block: f"{block.page.stem}-{block.line}",
)
def test_program_for_ranks(block, pytestconfig):
    run_on_ranks(pytestconfig, 2, "-m", "mpi4py", snippets.__file__, block.page, str(block.line))


@pytest.mark.parametrize(
    ("language", "right", "wrong"),
    [
        ("python", "print(1 + 1)  # 2", "print(1 + 1)  # two"),
        ("python", "[1, 2, 3]  # [1, ...]", "[1, 2, 3]  # [2, ...]"),
        ("python", "1 / 0  # raises ZeroDivisionError: division", "1 / 0  # raises TypeError"),
        ("python", "1 / 1  # a remark", "1 / 1  # raises ZeroDivisionError"),
        ("pycon", ">>> 1 + 1\n2", ">>> 1 + 1\n3"),
    ],
)
def test_a_wrong_result_is_caught(tmp_path, language, right, wrong):
    page = tmp_path / "page.md"
    page.write_text(f"```{language}\n{right}\n```\n\n```{language}\n{wrong}\n```\n")
    passing, failing = snippets_in(page)

    passing.run({})
    with pytest.raises(AssertionError, match=r'page\.md(:|", line )[67]'):
        failing.run({})
