"""Finds the Python blocks of a Markdown page, runs them, and checks the results that they show.

A `pycon` block is a doctest. In a `python` block, a comment at the end of a top-level statement is checked if it is

    print(x)  # [0 1 3]               after print: what is printed
    x.tolist()  # [0, 1, ...]         after an expression, and starts as a literal does: the value's `str`
    x[9]  # raises IndexError         the name of the exception, and after a colon the start of its message

`...` matches anything, and the amount of white space does not count. A page's blocks share their names.

A line such as `<!-- needs: cuda cupy -->` just above a block lists what it cannot run without: `cuda`, `sycl`,
`dpex`, `mpi` or modules. Such a block sees the names of the unmarked blocks above it, and of those with the same needs.
An `mpi` block is a whole program, which two ranks run.
"""

import ast
import contextlib
import doctest
import io
import re
import sys
import tokenize
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]

FENCED = re.compile(r"^(?:<!-- needs: (?P<needs>[^\n]*) -->\n+)?```(?P<language>\w*)\n(?P<code>.*?)^```$", re.M | re.S)
LITERAL = re.compile(r"""[-\d\[({'"<]|(True|False|None|array)\b""")
LENIENT = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


class Snippet(NamedTuple):
    page: Path
    line: int
    language: str
    code: str
    needs: frozenset[str]

    def run(self, names):
        (_run_session if self.language == "pycon" else _run_program)(self, names)


def snippets_in(page):
    text = page.read_text()
    return [
        Snippet(page, text.count("\n", 0, block.start("code")), block["language"], block["code"], frozenset(needs))
        for block in FENCED.finditer(text)
        if block["language"] in ("python", "py", "pycon")
        for needs in [(block["needs"] or "").split()]
    ]


def _run_session(snippet, names):
    session = doctest.DocTestParser().get_doctest(snippet.code, {}, snippet.page.name, str(snippet.page), snippet.line)
    session.globs, report = names, io.StringIO()
    result = doctest.DocTestRunner(optionflags=LENIENT, verbose=False).run(session, out=report.write, clear_globs=False)
    assert result.attempted, f"{snippet.page}:{snippet.line}: a pycon block needs >>>"
    assert not result.failed, report.getvalue()


def _run_program(snippet, names):
    # The blank lines make tracebacks name the page's own lines.
    source = "\n" * snippet.line + snippet.code
    tokens = tokenize.generate_tokens(io.StringIO(source).readline)
    comments = {token.start[0]: token.string.lstrip("# ") for token in tokens if token.type == tokenize.COMMENT}
    for statement in ast.parse(source, snippet.page).body:
        shown = comments.get(statement.end_lineno, "")
        found = _outcome(statement, shown, str(snippet.page), names)
        if found is not None:
            expected = shown + "..." * shown.startswith("raises ")
            agrees = doctest.OutputChecker().check_output(expected, found, LENIENT)
            assert agrees, f"{snippet.page}:{statement.end_lineno} shows `{shown}`, but the result is `{found}`"


def _outcome(statement, shown, file, names):
    """Run a statement. Return what to compare its comment with, or None if that is only a remark."""
    if shown.startswith("raises "):
        try:
            exec(compile(ast.Module([statement], []), file, "exec"), names)
        except Exception as error:
            return f"raises {type(error).__name__}: {error}"
        return "no error"
    if not isinstance(statement, ast.Expr):
        return exec(compile(ast.Module([statement], []), file, "exec"), names)
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        value = eval(compile(ast.Expression(statement.value), file, "eval"), names)
    if shown and ast.unparse(statement).startswith("print("):
        return printed.getvalue().strip()
    return str(value) if LITERAL.match(shown) else None


if __name__ == "__main__":
    _, page, line = sys.argv
    (chosen,) = (each for each in snippets_in(Path(page)) if each.line == int(line))
    chosen.run({"__name__": "__main__"})
