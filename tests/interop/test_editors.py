"""What type checkers and prompts show."""

import inspect
import pathlib
import pickle
import runpy
import subprocess
import sys
import types
import typing

import numpy as np
import pytest
from effort import only_under_stress

import pydpl as dpl
from pydpl import stl, views

PROGRAM = pathlib.Path(__file__).with_name("typed_program.py")


def test_strict_mypy_accepts_the_program_and_rejects_its_mistakes(tmp_path):
    options = ["--strict", "--config-file=", "--follow-imports=silent", f"--cache-dir={tmp_path}"]
    checkout = PROGRAM.parents[2]
    done = subprocess.run([sys.executable, "-m", "mypy", *options, PROGRAM], cwd=checkout, capture_output=True)
    assert done.returncode == 0, (done.stdout + done.stderr).decode()


def is_of_type(value, claimed):
    origin, arguments = typing.get_origin(claimed), typing.get_args(claimed)
    if origin in (types.UnionType, typing.Union):  # The program's calls give what is named beside Any.
        return any(is_of_type(value, each) for each in arguments if each is not typing.Any)
    if origin is dpl.Future:
        return isinstance(value, dpl.Future) and is_of_type(value.result(), arguments[0])
    if origin is tuple and Ellipsis not in arguments:
        return isinstance(value, tuple) and len(value) == len(arguments) and all(map(is_of_type, value, arguments))
    return claimed is typing.Any or isinstance(value, origin or claimed or types.NoneType)


def checked_assert_type(value, claimed):
    assert is_of_type(value, claimed), f"{value!r} is no {claimed}"


PARTS = """plain_results new_results results_of_functions reductions results_of_views recordings given_outputs futures
    policies_are_interchangeable distributed_arrays views_and_iterators"""


@pytest.fixture
def program(monkeypatch):
    monkeypatch.setattr(typing, "assert_type", checked_assert_type)
    return runpy.run_path(str(PROGRAM))


@pytest.mark.parametrize("part", [*PARTS.split(), pytest.param("keys_and_axes", marks=only_under_stress)])
def test_the_programs_types_are_true(program, part):
    program[part](dpl.par)


def test_the_programs_types_are_true_on_a_device(program, device):
    program["device_arrays"](device)


@pytest.mark.parametrize("module", [dpl, stl, views])
def test_every_public_function_has_a_signature_and_a_docstring(module):
    for name in module.__all__:
        if inspect.isfunction(function := getattr(module, name)):
            hints = typing.get_type_hints(function)
            assert hints.keys() == {*inspect.signature(function).parameters, "return"}, name
            assert function.__doc__, name


HOST_POLICIES = [dpl.seq, dpl.unseq.strict, dpl.par_unseq.nowait, dpl.par.nowait.with_threads(2).strict]


@pytest.mark.parametrize("policy", HOST_POLICIES, ids=repr)
def test_a_host_policy_comes_back_from_its_repr_and_from_a_pickle(policy):
    for again in (eval(repr(policy)), pickle.loads(pickle.dumps(policy))):
        assert again == policy
        assert isinstance(again, dpl.NowaitPolicy) == isinstance(dpl.count(again, [1], 1), dpl.Future)


def test_what_belongs_to_a_device_says_where_it_is_and_does_not_pickle(device):
    x = dpl.zeros((2, 3), np.int8, device)
    assert all(fact in repr(x) for fact in ("(2, 3)", "int8", device.device.id))
    assert all(fact in repr(device.nowait.strict) for fact in (device.device.id, ".strict.nowait"))
    for local in (x, device):
        with pytest.raises(TypeError):
            pickle.dumps(local)


def test_lazy_objects_describe_themselves():
    x = np.arange(6)
    assert repr(views.transform(views.zip(x, views.iota(6)), max)[2:]) == (
        "<dpl view: transform(zip(int64[6], iota(0, 6)), max)[2:], 4 elements>"
    )
    assert repr(stl.make_reverse_iterator(stl.begin(x) + 2)) == "<reverse iterator over <iterator at 2 of int64[6]>>"
    assert repr(stl.counting_iterator(3)) == "<counting iterator at 3>"
    done, failed = dpl.count(dpl.par.nowait, x, 1), dpl.gather(dpl.par.nowait, x, [9])
    assert failed.exception() is not None
    assert ("done" in repr(done), "failed" in repr(failed)) == (True, True)
