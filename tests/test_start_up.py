"""What a new process imports, and how it gets its kernels into memory."""

import ast
import ctypes
import importlib
import math
import platform
from pathlib import Path

import pytest

import pydpl as dpl
from pydpl.policies.backends.host import jit, linking

on_x86_64 = pytest.mark.skipif(platform.machine() != "x86_64", reason="LLVM links kernels on other processors")


def test_each_public_name_is_what_a_type_checker_takes_it_for(monkeypatch):
    statements = ast.parse(Path(dpl.__file__).read_text()).body
    for_checkers = next(each for each in statements if isinstance(each, ast.If)).body
    seen = set()
    for statement in (each for each in for_checkers if isinstance(each, ast.ImportFrom)):
        for name in (alias.name for alias in statement.names):
            module = importlib.import_module(f"pydpl.{statement.module or name}")
            monkeypatch.delitem(vars(dpl), name, raising=False)  # As in a process that has not used it yet.
            assert getattr(dpl, name) is (getattr(module, name) if statement.module else module)
            seen.add(name)
    assert seen == set(dpl.__all__) <= set(dir(dpl))
    assert not hasattr(dpl, "inclusive_scam")
    assert dpl.__version__[0].isdigit()


def test_any_public_name_may_be_the_first_that_is_used(run_script):
    run_script(
        """
        import os

        for home, names in dpl._HOMES.items():
            if not (child := os.fork()):
                getattr(dpl, (names or home[1:]).split()[0])
                os._exit(0)
            assert os.waitpid(child, 0)[1] == 0, home
        """
    )


PAUSED_IMPORT = """
    import os, signal, threading, time

    class Pause:
        def find_spec(self, name, *where):
            if name == sys.argv[1]:
                has_paused.set()
                time.sleep(0.3)

    has_paused, found = threading.Event(), []
    sys.meta_path.insert(0, Pause())
    thread = threading.Thread(target=lambda: found.append(getattr(dpl, sys.argv[2])))
    thread.start()
    assert has_paused.wait(60)
"""


def test_two_threads_may_be_the_first_to_use_one_package(run_script):
    script = """
    function = dpl.make_direct_iterator
    thread.join()
    assert found[0].make_direct_iterator is function
    """
    run_script(PAUSED_IMPORT + script, "pydpl.stl", "stl")


def test_a_child_may_be_forked_while_another_thread_first_uses_a_name(run_script):
    script = """
    if not (child := os.fork()):
        signal.alarm(30)
        os._exit(int(dpl.reduce(dpl.par, [1, 2]) != 3))
    assert os.waitpid(child, 0)[1] == 0
    """
    assert "Exception ignored" not in run_script(PAUSED_IMPORT + script, "pydpl.algorithms.folds", "reduce").stderr


def object_file(text):
    return jit._machine().emit_object(jit.optimise(text))


@on_x86_64
def test_linked_code_reaches_its_constants_and_the_c_library():
    code = object_file(
        """
        @table = private constant [3 x double] [double 0.5, double 1.5, double 2.5], align 64
        declare double @tan(double)
        define double @f(i64 %i) {
          %at = getelementptr [3 x double], [3 x double]* @table, i64 0, i64 %i
          %angle = load double, double* %at
          %slope = call double @tan(double %angle)
          %sum = fadd double %slope, 0.25
          ret double %sum
        }
        """
    )
    address, _memory = linking.link(code, "f")
    f = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_int64)(address)
    assert [f(i) for i in range(3)] == [math.tan(angle) + 0.25 for angle in (0.5, 1.5, 2.5)]


@pytest.mark.parametrize(
    "text",
    [
        "@cell = global i32 7\ndefine i32 @f() {\n %v = load i32, i32* @cell\n ret i32 %v\n}",
        "declare i32 @pydpl_nowhere()\ndefine i32 @f() {\n %v = call i32 @pydpl_nowhere()\n ret i32 %v\n}",
    ],
    ids=["variable", "unknown function"],
)
def test_an_object_file_that_needs_more_is_left_to_llvm(text):
    assert linking.link(object_file(text), "f") is None


@on_x86_64
def test_a_first_call_with_a_warm_cache_imports_no_compiler(run_script, tmp_path, monkeypatch):
    monkeypatch.setenv("PYDPL_CACHE_DIR", str(tmp_path))
    script = """
        x = np.arange(1000.0)
        assert np.allclose(dpl.transform_inclusive_scan(dpl.par, x, np.sin, lambda a, b: a + b), np.sin(x).cumsum())
        print(*sys.modules)
    """
    compilers = {"llvmlite.binding", "pydpl.policies.compiler.lowering"}
    cold, warm = (set(run_script(script).stdout.split()) for _ in range(2))
    assert compilers <= cold
    assert not warm & {*compilers, "pydpl.distributed", "pydpl.stl", "pydpl.policies.primitives.derived"}
