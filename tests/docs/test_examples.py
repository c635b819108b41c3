"""The examples pass their own checks, those checks can fail, and the edge cases that they leave out are right."""

import csv
import io

import numpy as np
import pytest
from programs import example

SPOILERS = {
    "split_csv": ("read_rows", lambda rows: rows[:-1]),
    "discounted_returns": ("discounted_returns", lambda returns: returns[:, ::-1]),
    "breadth_first_search": ("distances", lambda distance: distance[::-1]),
    "particle_in_cell": ("deposit", lambda grid: grid[::-1]),
}


@pytest.mark.parametrize("name", SPOILERS)
def test_it_agrees_with_its_oracle(backend, name, capsys):
    example(name).main(backend)

    assert f"on {backend.device.id}: " in capsys.readouterr().out


@pytest.mark.parametrize("name", SPOILERS)
def test_a_wrong_result_fails_it(name):
    program, (function, spoil) = example(name), SPOILERS[name]
    right = getattr(program, function)
    setattr(program, function, lambda *arguments, **keywords: spoil(right(*arguments, **keywords)))

    with pytest.raises(SystemExit, match="differ"):
        program.main("host")


@pytest.mark.parametrize(
    "text", ["", "a", ",", '""', "a,b\nc", 'a,"b\r\n""c"","\r\n', '"' + "x,\n" * 40_000 + '",y'], ids=len
)
def test_csv_edge_cases(backend, text):
    assert example("split_csv").read_rows(backend, text.encode()) == list(csv.reader(io.StringIO(text)))


def test_a_search_from_a_vertex_with_no_edges(backend):
    found = example("breadth_first_search").distances(backend, np.array([0, 0, 1]), np.array([0]), source=0)

    assert found.tolist() == [0, -1]


def test_a_particle_on_the_edge_wraps_around(backend):
    program = example("particle_in_cell")

    grid = program.deposit(backend, np.array([(-0.25, 1.5, 8)], program.PARTICLE), (3, 2))

    assert grid.tolist() == [[3, 3], [0, 0], [1, 1]]
