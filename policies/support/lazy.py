"""Names that a module offers without importing them until they are used, which keeps start-up short."""

import importlib
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any, TypeVar

from . import forks

F = TypeVar("F", bound=Callable[..., Any])
_this = sys.modules[__name__]


def imported(name: str) -> ModuleType:
    """Import a module, while other threads may be importing others or forking."""
    with forks.held_off():
        # Python locks a module before its package, and so deadlocks with a thread that is importing the package.
        importlib.import_module(name.rpartition(".")[0])
        return importlib.import_module(name)


def backend(name: str, module: str = "runtime") -> Any:
    """Return a module of a back end, which the layers that it is built on know only by name. This starts no driver."""
    return imported(f"pydpl.policies.backends.{name}.{module}")


def traceable(function: F) -> F:
    """Have `torch.compile` trace a stand-in for a function (not a method). That costs other calls nothing."""
    name = function.__name__, function.__module__

    def stand_in(*args: Any, **kwargs: Any) -> Any:
        return _this.for_torch_compile.traced(*name, args, kwargs)

    function._torchdynamo_inline = stand_in  # type: ignore[attr-defined]
    return function


def __getattr__(name: str) -> ModuleType:
    """`torch.compile` cannot trace a call of `imported`, but it does look a module's attributes up."""
    if name != "for_torch_compile":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return globals().setdefault(name, imported("pydpl.pytorch.tracing"))


def importer(namespace: dict[str, Any], homes: dict[str, str]) -> Callable[[str], Any]:
    """Return a module's `__getattr__`, given its globals and, for each relative module, the names that it has.

    A module that is directly below is itself offered too.
    """
    home_of = {name: home for home, names in homes.items() for name in names.split()}
    modules = {home[1:]: home for home in homes if "." not in home[1:]}
    home_of = modules | home_of

    def find(name: str) -> Any:
        if name in namespace:
            return namespace[name]
        if name not in home_of:
            raise AttributeError(
                f"module {namespace['__name__']!r} has no attribute {name!r}",
                name=name,
                obj=importlib.import_module(namespace["__name__"]),
            )
        module = imported(namespace["__package__"] + home_of[name])
        found = namespace[name] = getattr(module, name) if name in homes[home_of[name]].split() else module
        return found

    return find


class LazyModule:
    """Stands for a module, which is imported when one of its attributes is first used."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> Any:
        if attribute.startswith("__"):  # Asked by whoever inspects the module that holds this.
            raise AttributeError(attribute)
        found = vars(self)[attribute] = getattr(imported(self._name), attribute)
        return found
