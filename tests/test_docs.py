import inspect
import re
import textwrap
from contextlib import contextmanager
from pathlib import Path
from pkgutil import resolve_name

import matplotlib.pyplot as plt
import pytest
from sklearn.base import BaseEstimator

import weald

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"^( *)```python\n(.*?)^\1```", re.MULTILINE | re.DOTALL)
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
OPTIONAL = {"dask", "distributed", "duckdb", "onnx", "onnxruntime", "polars", "shap", "sqlglot", "torch"}


@contextmanager
def skipping_without_extras():
    try:
        yield
    except ModuleNotFoundError as absent:
        if str(absent.name).partition(".")[0] not in OPTIONAL:
            raise
        pytest.skip(f"This needs {absent.name}.")


def code_of(page):
    """Each block, after enough blank lines that a traceback gives the page's own line."""
    text = page.read_text(encoding="utf-8")
    return [
        "\n" * text.count("\n", 0, block.start(2)) + textwrap.dedent(block[2])
        for block in BLOCK.finditer(text)
    ]


@pytest.mark.parametrize("page", list(filter(code_of, PAGES)), ids=lambda page: page.name)
def test_a_reader_runs_a_page_from_top_to_bottom(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    try:
        with skipping_without_extras():
            for code in code_of(page):
                exec(compile(code, str(page), "exec"), names)
    finally:
        plt.close("all")


def reference_entries():
    return re.findall(r"^::: (\S+)", (ROOT / "docs/reference.md").read_text(encoding="utf-8"), re.MULTILINE)


def test_every_public_name_is_in_the_reference():
    assert {f"weald.{name}" for name in weald.__all__} <= set(reference_entries())


def docstring_with_those_cited(owner):
    """An estimator may take "the parameters of" another class, whose docstring then counts too."""
    text = inspect.getdoc(owner) or ""
    if not inspect.isclass(owner):
        return text
    package = "weald.neural" if owner.__module__.startswith("weald.neural") else "weald"
    names = re.findall(r"`([\w.]*(?:Regressor|Classifier|Estimator))`", text)
    cited = {resolve_name(name if "." in name else f"{package}.{name}") for name in names}
    return "\n".join([text, *map(docstring_with_those_cited, cited - {owner})])


def undocumented(owner):
    """The parameters that have neither an entry, as in "name : type", nor a mention in backquotes."""
    text = docstring_with_those_cited(owner)
    named = set(re.findall(r"`(\w+)[`=]", text))
    for entry in re.findall(r"^(\w+(?:, \w+)*)(?: :|\n    )", text, re.MULTILINE):
        named.update(entry.split(", "))
    # The reference says once, at its top, what these are.
    named |= {"self", "X", "model", "ax"}
    return [
        f"{owner.__qualname__}({name})" for name in inspect.signature(owner).parameters if name not in named
    ]


def callables_of(shown):
    """What an entry of the reference shows: a function, a module's functions, or an estimator and its methods."""
    if inspect.ismodule(shown):
        return [one for name in shown.__all__ for one in callables_of(getattr(shown, name))]
    if inspect.isclass(shown) and issubclass(shown, BaseEstimator):
        methods = [one for name, one in inspect.getmembers(shown, inspect.isfunction) if name[0] != "_"]
        return [shown, *(one for one in methods if one.__module__.startswith("weald."))]
    return [shown] if inspect.isfunction(shown) else []


@pytest.mark.parametrize("entry", reference_entries())
def test_every_public_parameter_is_in_the_reference(entry):
    with skipping_without_extras():
        shown = callables_of(resolve_name(entry))
    assert not [omission for one in shown for omission in undocumented(one)]


@pytest.mark.parametrize("page", ["architecture.md", "engine.md", "model-file.md"])
def test_the_paths_that_a_page_cites_exist(page):
    paths = re.findall(r"`([\w.]+/[\w./]*)`", (ROOT / "docs" / page).read_text(encoding="utf-8"))
    assert paths
    assert not [
        path for path in paths if not any((top / path).exists() for top in (ROOT, ROOT / "src/weald"))
    ]


def test_the_names_that_the_architecture_page_cites_exist():
    names = re.findall(r"`@?([A-Za-z_][\w.]*)`", (ROOT / "docs/architecture.md").read_text(encoding="utf-8"))
    files = [path for folder in ("src", "tests", "benchmarks") for path in (ROOT / folder).rglob("*.py")]
    words = {word for path in files for word in re.findall(r"\w+", path.read_text(encoding="utf-8"))}
    assert not {part for name in names for part in name.split(".")} - words
