"""What `torch.compile` traces in place of an algorithm, a view, or what makes a policy.

It puts one call of `_replay` in its graph, with the tensors and symbolic numbers that lifting.py has found in the
arguments and their functions. That makes the arguments again, and goes the way of a call that is not compiled.
"""

import functools
import types
from collections.abc import Sequence
from typing import Any

import torch
from torch._dynamo.comptime import comptime

from .. import views
from ..algorithms.maps import copy
from ..policies.calls.devices import device_policy
from ..policies.calls.dispatch import Algorithm
from ..policies.calls.policy import Policy, require_policy
from ..policies.support import lazy
from . import calls
from .lifting import Lifting, Remake

_MAKING_POLICIES = device_policy.__module__, Policy.__module__
_remakes: list[Remake] = []
_policies = types.ModuleType("policies")


class TracedView:
    """A view that was made while tracing. If it leaves the graph, it acts as the real one."""

    def __init__(self, call: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        self._call, self.keywords = call, keywords

    def __getitem__(self, key: Any) -> Any:
        return TracedView(("slice", self, key), {}) if isinstance(key, slice) else self._real()[key]

    def __len__(self) -> int:
        return len(self._real())

    def _real(self) -> Any:
        name, *arguments = (each._real() if type(each) is TracedView else each for each in self._call)
        return arguments[0][arguments[1]] if name == "slice" else getattr(views, name)(*arguments, **self.keywords)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name in ("_call", "keywords"):
            raise AttributeError(name)
        return getattr(self._real(), name)

    def _pydpl_range(self, label: str) -> Any:
        return self._real()._pydpl_range(label)

    def _pydpl_frozen(self, reading: Any, at: str, name: str) -> Any:
        reading.unusual()
        return self._real()._pydpl_frozen(reading, at, name)


@functools.cache
def _algorithm(name: str, module: str) -> Algorithm:
    return Algorithm(getattr(lazy.imported(module), name).__wrapped__, (), False)


def _replay(number: int, *inputs: Any) -> Any:
    name, module, args, kwargs = _remakes[number](inputs)
    device = next(each.device for each in inputs if isinstance(each, torch.Tensor))
    args = args or (kwargs.pop("policy"),)
    policy = require_policy(args[0])
    if policy._is_nowait:
        raise TypeError("A graph cannot hold a future, and its calls do not wait anyway. Leave out `.nowait`.")
    return calls.run(name, policy, _algorithm(name, module).bound(args, kwargs), device)


def _lift(context: Any) -> None:
    """Runs while `traced` is being traced, and sets its `inputs`."""
    lifting = Lifting(context, TracedView)
    _remakes.append(lifting.of_local("call"))
    if lifting.has_tensors:
        lifting.set_local("inputs", len(_remakes) - 1, with_inputs=True)


def _make_policy(context: Any) -> None:
    """Runs while `traced` is being traced, and sets its `inputs` to the name under which it leaves the policy."""
    lifting = Lifting(context, TracedView)
    name, module, args, kwargs = lifting.of_local("call")(lifting.example_inputs())
    make = getattr(lazy.imported(module), name)
    setattr(_policies, key := f"policy{len(vars(_policies))}", make(*args, **kwargs))
    lifting.set_local("inputs", key, with_inputs=False)


def traced(name: str, module: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    if module == views.__name__:
        return TracedView((name, *args), kwargs)
    call = name, module, args, kwargs  # noqa: F841
    inputs: Any = ()
    if module in _MAKING_POLICIES:
        comptime(_make_policy)
        return getattr(_policies, *inputs)
    has_size = kwargs.get("size") is not None or kwargs.get("out") is not None
    if name in calls.ALGORITHMS and name != "reduce_by_segment" and (name != "reduce_by_index" or has_size):
        comptime(_lift)
    if not inputs:
        torch._dynamo.graph_break(msg=f"pydpl's {name} is not a map, reduction or scan of tensors with a known size.")
    return _replay(*inputs)


torch.compiler.allow_in_graph(_replay)
Lifting.leave_alone(copy.__code__)  # type: ignore[attr-defined]  # All algorithms share this code.
