"""Writes docs/reference.md from the docstrings. Run it after changing one: python docs/write_reference.py"""

import inspect
import re
from pathlib import Path

import pydpl as dpl
from pydpl import stl
from pydpl.algorithms import (
    extremes,
    finding,
    folds,
    histograms,
    maps,
    moves,
    ragged,
    replacing,
    runs,
    selecting,
    sorted_ranges,
    sorting,
)

PAGE = Path(__file__).with_name("reference.md")

FAMILIES = {
    maps: "Visit and map",
    replacing: "Replace",
    moves: "Move",
    folds: "Reduce and scan",
    finding: "Find and test",
    extremes: "Extremes and order",
    selecting: "Select and partition",
    sorting: "Sorts",
    sorted_ranges: "Sorted ranges",
    runs: "Runs and keys",
    ragged: "Ragged arrays",
    histograms: "Histograms",
    dpl.views: "Views",
    dpl.atomic: "Atomics",
}

OPENING = """<!-- Written by docs/write_reference.py from the docstrings. Edit those, and run it. -->

# Reference

Each entry is also what `help` shows. [Algorithms](algorithms.md) has the rules that all share: results, order,
accumulators and axes. n is the number of elements.
"""


def public_name(function):
    """Return what a user calls it, or None if it is internal."""
    for namespace, prefix in [(dpl, "dpl"), (dpl.views, "dpl.views"), (dpl.atomic, "dpl.atomic")]:
        if function.__name__ in namespace.__all__ and getattr(namespace, function.__name__) is function:
            return f"{prefix}.{function.__name__}"
    return None


def members(module):
    """Return its public functions, in the order of the source."""
    own = [each for each in vars(module).values() if getattr(each, "__module__", None) == module.__name__]
    return [each for each in own if callable(each) and not inspect.isclass(each) and public_name(each)]


def parameters(function):
    """Return the signature as a call would spell it, without annotations."""
    signature = inspect.signature(getattr(function, "lower", function))  # An atomic is compiled by `lower`.
    given = [each for each in signature.parameters.values() if each.name != "builder"]
    text = str(inspect.Signature([each.replace(annotation=each.empty) for each in given]))
    return re.sub(r"<class 'numpy\.(\w+)'>", r"np.\1", re.sub(r"<built-in function (\w+)>", r"operator.\1", text))


def described(thing, module):
    """Return a docstring as Markdown. Its example names functions as a user would, not as their module does."""
    prose, prompt, example = inspect.getdoc(thing).partition(">>>")
    names = {each.__name__: public_name(each) for each in members(module)}
    example = re.sub(r"(?<![\w.])\w+(?=\()", lambda name: names.get(name[0], name[0]), example)
    return prose.strip() + (f"\n\n```pycon\n{prompt}{example}\n```" if example else "")


def heading(function):
    return public_name(function).removeprefix("dpl.")


def link(title, text=None):
    anchor = re.sub(r"[.+]", "", title).lower().replace(" ", "-")
    return f"[{text or title}](#{anchor})"


def contents():
    yield "| Family | Functions |\n|---|---|"
    for module, title in FAMILIES.items():
        yield f"| {link(title)} | {', '.join(link(heading(each), each.__name__) for each in members(module))} |"
    yield f"| {link('The C++ form')} | `pystl` |"


def family(module, title):
    yield f"## {title}"
    yield described(module, module)
    for each in members(module):
        yield f"### {heading(each)}"
        yield f"`{public_name(each)}{parameters(each)}`"
        yield described(each, module)


def cpp_form():
    yield "## The C++ form\n\n[Porting](porting.md#from-onedpl) says how it differs from C++ and from the above.\n"
    yield "| In `pystl` | |\n|---|---|"
    for name in stl.__all__:
        if not inspect.isclass(function := getattr(stl, name)):
            prose = " ".join(inspect.getdoc(function).partition(">>>")[0].split())
            prose = prose if name == function.__name__ else f"Another name for `{function.__name__}`."
            yield f"| `{name}{parameters(function)}` | {prose} |"


def page():
    families = [part for module, title in FAMILIES.items() for part in family(module, title)]
    return "\n\n".join([OPENING.strip(), "\n".join(contents()), *families, "\n".join(cpp_form())]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page())
