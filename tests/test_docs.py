import re
import textwrap
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import weald

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"^( *)```python\n(.*?)^\1```", re.MULTILINE | re.DOTALL)
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
OPTIONAL = {"dask", "distributed", "duckdb", "onnx", "onnxruntime", "polars", "shap", "sqlglot", "torch"}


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
        for code in code_of(page):
            exec(compile(code, str(page), "exec"), names)
    except ModuleNotFoundError as absent:
        if str(absent.name).partition(".")[0] not in OPTIONAL:
            raise
        pytest.skip(f"The page needs {absent.name}.")
    finally:
        plt.close("all")


def test_every_public_name_is_in_the_reference():
    listed = re.findall(
        r"^::: weald\.(\S+)", (ROOT / "docs/reference.md").read_text(encoding="utf-8"), re.MULTILINE
    )
    assert set(weald.__all__) <= set(listed)
