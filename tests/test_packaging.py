"""pydpl installs from a wheel, an sdist and a git URL, and runs away from the checkout with no extras."""

import os
import re
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SCAN = "import pydpl as dpl; print(dpl.__file__, dpl.inclusive_scan(dpl.par, [1, 2, 3], lambda a, b: a + 1 + b))"


def run(*command, folder, importing_from=None):
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHONPATH", "GIT_"))}
    if importing_from:
        environment["PYTHONPATH"] = str(importing_from)
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def run_script(script, folder):
    return run(sys.executable, "-c", textwrap.dedent(script), folder=folder, importing_from=ROOT)


def files_under(folder):
    return {path.relative_to(folder) for path in folder.rglob("*") if path.is_file() and path.suffix != ".pyc"}


@pytest.fixture
def sources(tmp_path):
    """A copy to build in, because building leaves files behind."""
    folder = tmp_path / "sources"
    for name in ("pydpl", "policies"):
        shutil.copytree(ROOT / name, folder / name, symlinks=True, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, folder)
    return folder


def requirement_for(form, sources):
    if form == "git":
        run("git", "init", folder=sources)
        run("git", "add", ".", folder=sources)
        identity = "-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"
        run("git", *identity, "commit", "-m", "Add the sources", folder=sources)
        return f"git+{sources.as_uri()}"
    run(sys.executable, "-m", "build", "--no-isolation", f"--{form}", folder=sources)
    (built,) = (sources / "dist").iterdir()
    return built


@pytest.mark.parametrize("form", ["wheel", "sdist", "git"])
def test_an_installed_copy_is_complete_and_runs_by_itself(form, sources, tmp_path):
    expected = files_under(sources / "pydpl") | {"policies" / path for path in files_under(sources / "policies")}
    site, offline = tmp_path / "site", ("--no-index", "--no-deps", "--no-build-isolation", "--no-cache-dir")
    pip = sys.executable, "-m", "pip", "install", "--no-compile", "--target", site, *offline
    run(*pip, requirement_for(form, sources), folder=tmp_path)
    shutil.rmtree(sources)

    assert files_under(site / "pydpl") == expected
    assert {".cuh", ".cl", ".typed"} <= {path.suffix for path in expected}
    assert {path.name for path in site.iterdir() if path.suffix != ".dist-info"} == {"pydpl", "bin"}
    scanned = run(sys.executable, "-c", SCAN, folder=tmp_path, importing_from=site)
    assert scanned == f"{site / 'pydpl' / '__init__.py'} [1 4 8]\n"
    assert "info" in run(site / "bin" / "pydpl", "--help", folder=tmp_path, importing_from=site)


def test_importing_loads_no_compiler_and_no_driver(tmp_path):
    script = """
        import sys, pydpl, pydpl.stl
        print(*{name.partition(".")[0] for name in sys.modules})
        print(open("/proc/self/maps").read())
    """
    modules, libraries = run_script(script, tmp_path).split("\n", 1)

    assert "pydpl" in modules.split()
    assert not {"numba", "dpctl", "cuda", "mpi4py", "policies"} & set(modules.split())
    assert [name for name in ("libcuda", "libnvrtc", "libOpenCL", "libsycl", "libintelocl") if name in libraries] == []


def test_a_newer_python_is_told_which_versions_work(tmp_path):
    script = """
        import sys
        sys.version_info = (3, 99, 0, "final", 0)
        try:
            import pydpl
        except ImportError as error:
            print(error)
    """
    assert re.search(r"Python 3\.11 to 3\.\d+\. This is Python 3\.99\. Update pydpl", run_script(script, tmp_path))


def test_without_extras_the_host_works_and_errors_name_what_to_install(tmp_path):
    script = """
        import sys
        sys.modules.update(dict.fromkeys(["dpctl", "numba_dpex", "cuda", "cuda.bindings"]))  # These now fail.
        import pydpl as dpl
        print(*dpl.devices(), dpl.reduce(dpl.device_policy(), range(5)))
        for device, compiler in [("cuda:0", None), ("opencl:cpu", None), ("opencl:cpu", "dpex")]:
            try:
                dpl.device_policy(device, compiler=compiler)
            except dpl.DeviceError as error:
                print(error)
    """
    host, cuda, sycl, dpex = run_script(script, tmp_path).splitlines()

    assert host == "host 10"
    assert "pydpl[cuda]" in cuda
    assert "pydpl[sycl]" in sycl
    assert "pydpl[dpex]" in dpex
