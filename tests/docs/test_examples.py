"""The examples pass their own checks, those checks can fail, and the edge cases that they leave out are right."""

import csv
import io
import re

import numpy as np
import pytest
from effort import only_under_stress
from programs import example

SPOILERS = {
    "k_means": ("k_means", lambda centres: centres[::-1]),
    "kalman_filter": ("filtered", lambda means: means * 1.01),
    "option_price": ("price", lambda price: price * 1.02),
    "split_csv": ("read_rows", lambda rows: rows[:-1]),
    "discounted_returns": ("discounted_returns", lambda returns: returns[:, ::-1]),
    "breadth_first_search": ("distances", lambda distance: distance[::-1]),
    "top_p_sampling": ("sample", lambda tokens: tokens[::-1]),
    "particle_in_cell": ("deposit", lambda grid: grid[::-1]),
}


@pytest.mark.parametrize("name", SPOILERS)
@pytest.mark.one_in(2)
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


@pytest.fixture
def tpch():
    pytest.importorskip("pandas"), pytest.importorskip("pyarrow")
    return example("tpch")


@pytest.mark.parametrize("backend", ["par", "cuda", pytest.param("sycl", marks=only_under_stress)], indirect=True)
def test_the_queries_agree_with_pandas(backend, tpch, capsys):
    tpch.main(backend)

    assert f"on {backend.device.id}: " in capsys.readouterr().out


def test_a_wrong_answer_fails_the_queries(tpch):
    right = tpch.shipping_priority
    tpch.shipping_priority = lambda *arguments: right(*arguments)[::-1]

    with pytest.raises(SystemExit, match="differ"):
        tpch.main("host")


@pytest.fixture
def gradients():
    pytest.importorskip("scipy")
    return example("conjugate_gradients")


def matrix_market_file(folder, symmetry, size, entries):
    path = folder / "matrix.mtx"
    lines = [f"%%MatrixMarket matrix coordinate real {symmetry}", f"{size} {size} {len(entries)}"]
    path.write_text("\n".join([*lines, *(f"{i + 1} {j + 1} {value}" for i, j, value in entries), ""]))
    return str(path)


def test_conjugate_gradients_solves_a_grid_and_prints_both_times(backend, gradients, capsys):
    gradients.main(backend, "12")

    printed = capsys.readouterr().out
    assert printed.startswith(f"144 unknowns on {backend.device.id}: ")
    assert len(re.findall(r"\d ms", printed)) == 2


def test_conjugate_gradients_reads_a_matrix_market_file(backend, gradients, tmp_path, capsys):
    entries = [(i, i, 50.0 + i) for i in range(40)] + [(i, i // 3, -1.5) for i in range(1, 40)]

    gradients.main(backend, matrix_market_file(tmp_path, "symmetric", 40, entries))

    assert capsys.readouterr().out.startswith(f"40 unknowns on {backend.device.id}: ")


def test_conjugate_gradients_survives_an_exact_solution(backend, gradients):
    assert gradients.solve(backend, gradients.poisson(1), np.array([2.0])).tolist() == [0.5]


def test_conjugate_gradients_refuses_an_unsymmetric_matrix(gradients, tmp_path):
    with pytest.raises(SystemExit, match="symmetric"):
        gradients.main("host", matrix_market_file(tmp_path, "general", 2, [(0, 0, 1), (1, 1, 1), (0, 1, 3)]))


def test_a_wrong_solution_fails_conjugate_gradients(gradients):
    right = gradients.solve
    gradients.solve = lambda *arguments: right(*arguments)[::-1]

    with pytest.raises(SystemExit, match="differ"):
        gradients.main("host", "12")
