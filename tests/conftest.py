import pyarrow as pa
import pytest


@pytest.fixture(params=["pandas", "polars", "arrow"])
def frame(request):
    """Builds a frame from a dict of columns (lists or Arrow arrays), once for each frame library."""

    def build(columns):
        table = pa.table(columns)
        if request.param == "polars":
            return pytest.importorskip("polars").from_arrow(table)
        return table.to_pandas() if request.param == "pandas" else table

    return build
