"""The fixtures that benchmarks share, and the summary at the end of a run.

A benchmark wraps each side in a clock from `clocks.py`, passes them to `compare`, and then asserts that they agree:

    def test_cpu_sum(compare):
        x = small_numbers(np, 2**26, "int32")
        ours, theirs = Wall(lambda: dpl.reduce(dpl.par, x)), Wall(x.sum)
        compare(ours, {"NumPy": theirs}, floor=1)
        assert ours.result == theirs.result

Only benchmarks that need a GPU have "gpu" in their names, so that `-k gpu` selects them.
"""

import shlex
import time
from pathlib import Path

import pytest

import pydpl as dpl

from . import results
from .peers import gpu_libraries
from .peers.build import UnavailableError
from .peers.cub import Cub
from .peers.onedpl import OneDpl
from .report import KINDS, Footprint, Speed, table
from .sweep import Sweep

# Long enough for one side's idle threads to stop spinning before the other side starts.
_PAUSE_SECONDS = 0.003
_BUILD = Path(__file__).parents[1] / "build"


def pytest_addoption(parser):
    parser.addoption(
        "--results", type=Path, default=_BUILD / "bench", help="the folder for the tables, the JSON and the plot"
    )
    parser.addoption("--largest", type=int, default=2**30, help="the most elements in a sweep of sizes")


@pytest.fixture(autouse=True)
def _without_debug_checks(monkeypatch):
    monkeypatch.delenv("PYDPL_DEBUG", raising=False)


@pytest.fixture
def compare(request):
    """Time our clock and the named peers' in turns, so that a change in load falls on all.

    `floor` is the least ratio wanted against the first peer.
    """

    def pause():
        # Not for a GPU, where no threads spin, and where an idle processor would be slow to make the next call.
        if "gpu" not in request.node.name:
            time.sleep(_PAUSE_SECONDS)

    def run(ours, peers, *, floor=None, rounds=15):
        def run_peers():
            for peer in peers.values():
                pause()
                peer()
            pause()

        if request.config.pluginmanager.hasplugin("benchmark"):
            benchmark, clocks = request.getfixturevalue("benchmark"), {"pydpl": ours, **peers}
            benchmark.pedantic(ours, setup=run_peers, rounds=rounds, warmup_rounds=1)
            benchmark.extra_info["best_seconds"] = {name: clock.best for name, clock in clocks.items()}
        else:  # The clocks keep their own times, so the summary does not need pytest-benchmark.
            for _ in range(1 + rounds):
                run_peers()
                ours()
        for position, (name, peer) in enumerate(peers.items()):
            request.node.user_properties.append(
                ("figure", Speed(ours.best, name, peer.best, None if position else floor))
            )

    return run


@pytest.fixture
def sweep(request):
    return Sweep(lambda point: request.node.user_properties.append(("figure", point)), request.config.option.largest)


@pytest.fixture
def limit_memory(request):
    """Record the bytes that a call used, and fail if they are more than `most`."""

    def check(used, *, most):
        request.node.user_properties.append(("figure", Footprint(used, most)))
        assert used <= most

    return check


def _policy_or_skip(target):
    try:
        return dpl.device_policy(target)
    except dpl.DeviceError as error:
        pytest.skip(str(error))


@pytest.fixture(scope="session")
def gpu():
    return _policy_or_skip("cuda:0")


@pytest.fixture(scope="session")
def sycl():
    return _policy_or_skip("opencl:cpu")


@pytest.fixture
def cupy(gpu):
    module = pytest.importorskip("cupy")
    yield module
    module.get_default_memory_pool().free_all_blocks()


@pytest.fixture
def libraries(cupy):
    return gpu_libraries.installed()


@pytest.fixture
def torch(cupy):
    module = pytest.importorskip("torch")
    if not module.cuda.is_available():
        pytest.skip("this PyTorch has no CUDA")
    yield module
    module.cuda.empty_cache()


def _peer_or_skip(peer):
    try:
        return peer(_BUILD / "peers")
    except UnavailableError as error:
        pytest.skip(str(error))


@pytest.fixture(scope="session")
def cub(gpu):
    return _peer_or_skip(Cub)


@pytest.fixture(scope="session")
def onedpl():
    return _peer_or_skip(OneDpl)


@pytest.hookimpl(trylast=True)
def pytest_terminal_summary(terminalreporter, config):
    stats = terminalreporter.stats
    rows = [
        (report.head_line.removeprefix("test_"), figure, report.passed)
        for report in [*stats.get("passed", []), *stats.get("failed", [])]
        for name, figure in getattr(report, "user_properties", [])
        if name == "figure"
    ]
    for kind in KINDS:
        if chosen := [row for row in rows if isinstance(row[1], kind)]:
            terminalreporter.section(kind.title)
            terminalreporter.write_line("\n".join(table(kind, chosen)))
    for reason in sorted({report.longrepr[2] for report in stats.get("skipped", [])}):
        terminalreporter.write_line(reason)
    if rows:
        command = shlex.join(["pytest", *map(str, config.invocation_params.args)])
        for line in results.write(config.option.results, rows, command):
            terminalreporter.write_line(line)
