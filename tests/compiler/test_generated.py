"""Generated functions, against Python on NumPy scalars. PYDPL_STRESS multiplies their number."""

import copy
import random

import generated
import numpy as np
import pytest
from differential import REALS, compare, edge_values, every_pair
from effort import seeds

import pydpl as dpl


@pytest.mark.parametrize("seed", seeds(len(REALS)))
@pytest.mark.one_in(3)
def test_expressions(backend, seed):
    rng = random.Random(seed)
    columns = every_pair(edge_values(REALS[seed % len(REALS)]), edge_values(rng.choice(REALS)))
    compare(backend, generated.expressions(rng, columns, 60), columns, names=generated.CAPTURED)


@pytest.mark.parametrize("seed", seeds(6))
@pytest.mark.one_in(2)
def test_control_flow(backend, seed):
    programs = generated.Programs(random.Random(seed))
    sources = {f"program{number}": programs.function(f"program{number}") for number in range(4)}
    print(*sources.values(), sep="\n\n")
    names = {}
    exec("\n".join([generated.HELPERS, *sources.values()]), names)
    values = np.array([0, 1, 2, 3, 5, 8, 13, 100, -1, -6]).astype(["int32", "uint8", "int64"][seed % 3])
    compare(backend, [f"{name}(a, b)" for name in sources], every_pair(values, values), names=names)


@pytest.mark.parametrize("seed", seeds(6))
@pytest.mark.one_in(3)
def test_small_arrays(backend, seed):
    programs = generated.ArrayPrograms(random.Random(seed), [3, 5, 40][seed % 3])
    columns = every_pair(*[np.array([0, 1, 2, 7, -3])] * 2)
    table = np.random.default_rng(seed).integers(-9, 9, (len(columns[0]), 300))
    for _ in range(50):
        print(source := programs.function("program"))
        exec(generated.HELPERS + source, names := {"np": np})
        changed, expected_table = table.copy(), table.copy()
        try:
            found = dpl.transform(backend, (*columns, dpl.views.rows(changed)), names["program"])
        except dpl.CompileError as refusal:
            assert "changed since" in str(refusal) or "copy of a row" in str(refusal)
            continue
        with np.errstate(all="ignore"):
            expected = [copy.deepcopy(names["program"](*given)) for given in zip(*columns, expected_table, strict=True)]
        for field, values in zip((*found, changed), (*zip(*expected, strict=True), expected_table), strict=True):
            np.testing.assert_array_equal(field, values)
        return
    pytest.fail("every program was refused")
