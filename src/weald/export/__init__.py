"""A model made of trees, translated for engines that have no Python: `to_onnx` and `to_sql`."""

from weald.errors import needing_extra

with needing_extra("export"):
    from weald.export.onnx_model import onnx_inputs, to_onnx
    from weald.export.sql import to_sql

__all__ = ["onnx_inputs", "to_onnx", "to_sql"]
