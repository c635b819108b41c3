"""The demo's answers and its exit status."""

import sys

import numpy as np
import pytest
from programs import example

import pydpl as dpl

demo = example("demo")


@pytest.fixture
def run_demo(monkeypatch, tmp_path):
    def run(data):
        if data is not None:
            (tmp_path / "text").write_bytes(data)
        monkeypatch.setattr(sys, "argv", ["demo.py", str(tmp_path / "text")])
        return demo.main()

    return run


@pytest.mark.parametrize(
    ("data", "numbers", "words", "longest"),
    [
        (b"", [], 0, 0),
        (b"x", [1], 1, 1),
        (b"\n\n", [1, 2], 0, 0),
        (b"a b\nc\n", [1, 1, 1, 1, 2, 2], 3, 3),
        (b" a\n\xff\0\tb", [1, 1, 1, 2, 2, 2, 2], 3, 4),
    ],
)
def test_small_texts(backend, data, numbers, words, longest):
    for way in (demo.WithPydpl(backend, data), demo.WithNumpy(data)):
        assert (way.line_numbers().tolist(), way.word_count(), way.longest_line()) == (numbers, words, longest)


def test_a_line_that_spans_many_tiles(backend):
    letters = np.random.default_rng(0).choice(np.frombuffer(b"abc \t\r\n", np.uint8), 300_000).tobytes()
    data = letters + b"x" * 200_001 + letters
    ours, expected = demo.WithPydpl(backend, data), demo.in_plain_python(data)

    assert expected["longest_line"] > 200_000
    for task, answer in expected.items():
        assert np.array_equal(np.asarray(getattr(ours, task)()), answer), task


@pytest.mark.parametrize("data", [b"", b"no final\nnewline"])
def test_it_succeeds_between_every_pair_of_places(run_demo, capsys, data):
    assert run_demo(data) == 0

    output = capsys.readouterr().out
    assert output.count("agrees") == 3
    assert output.count("[0, 1, 3, 6, 10, 15, 21, 28, 36, 45] then [100 ... 145]  right") >= len(dpl.devices()) ** 2


def test_a_wrong_count_fails_it(run_demo, monkeypatch, capsys):
    monkeypatch.setattr(demo.WithPydpl, "word_count", lambda self: 1)

    assert run_demo(b"two words") == 1
    assert "DISAGREES" in capsys.readouterr().out


def test_a_scan_that_does_not_arrive_fails_it(run_demo, monkeypatch, capsys):
    monkeypatch.setattr(demo.stl, "inclusive_scan", lambda policy, first, last, result: result + 10)

    assert run_demo(b"") == 1
    assert "WRONG" in capsys.readouterr().out


def test_a_missing_file_is_named(run_demo, tmp_path, capsys):
    with pytest.raises(SystemExit, match="2"):
        run_demo(None)

    assert f"cannot read {tmp_path / 'text'}" in capsys.readouterr().err
