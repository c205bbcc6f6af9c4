"""A model as an ONNX file, and a table as that file's inputs."""

import json
from typing import Any

import numpy as np
from onnx import TensorProto, ValueInfoProto, helper

from weald.errors import InputError
from weald.export.graph import ML, WORD, Graph, unused_name
from weald.export.program import Value, features, model_of_trees, predictions
from weald.export.terms import Term, features_used, terms_of
from weald.model.file import PathLike
from weald.model.model import Model
from weald.runtime.atomic import check_writable, replacing
from weald.table.arrays import as_arrow
from weald.table.as_read import values_for
from weald.table.categories import MISSING
from weald.table.column import Column
from weald.table.column_reading import read_column
from weald.table.encode import match_columns
from weald.table.frames import as_table
from weald.table.schema import Schema
from weald.table.units import PERCENT
from weald.table.zones import TICKS_A_SECOND

MOST_SPLITS = 40_000_000  # A file description 2 GB.

_MATRIX = "X"
_OPSETS = {"": 21, ML: 5}
_DESCRIPTIONS = {
    "number": "A number, or NaN if missing.",
    "boolean": "1 for true and 0 for false, or NaN if missing.",
    "category": "Text, empty if missing.",
    "date": "Seconds since 1970, or NaN if missing. A date without a time zone counts as UTC.",
}


def to_onnx(model: Any, path: PathLike, *, dtype: Any = "float64") -> None:
    """Writes to `path` a graph whose outputs are `prediction` and, for classes, `probabilities`.

    A model fitted on an array takes the matrix `X`, of `dtype` float64 or float32. One fitted on a frame
    takes each column by name, as `onnx_inputs` gives them.
    """
    model = model_of_trees(model)
    check_writable(path)
    inputs = _declare_inputs(model.schema, np.dtype(dtype))
    names = [one.name for one in inputs]
    graph = Graph({_MATRIX: _MATRIX} if model.schema.is_identity else _input_names(model.schema))
    outputs = []
    for name, (value, kind, shape) in _outputs(graph, model, _sums(graph, model, names[0])).items():
        outputs.append(helper.make_tensor_value_info(unused_name(name, names), kind, ["rows", *shape]))
        graph.nodes.append(helper.make_node("Identity", [value.text], [outputs[-1].name]))
    exported = helper.make_model_gen_version(
        helper.make_graph(graph.nodes, "weald", inputs, outputs, graph.constants),
        opset_imports=[helper.make_opsetid(*opset) for opset in _OPSETS.items()],
        producer_name="weald",
    )
    if model.outcome.classes:
        classes = [_plain_labels(labels).tolist() for labels in model.outcome.classes]
        helper.set_model_props(exported, {"classes": json.dumps(classes if classes[1:] else classes[0])})
    with replacing(path) as draft:
        draft.write_bytes(exported.SerializeToString())


def onnx_inputs(model: Any, table: Any) -> dict[str, np.ndarray]:
    """A `table`, in any form that `predict` takes, as the inputs of the model's ONNX graph."""
    schema, table = model_of_trees(model).schema, as_table(table)
    names, inputs = _input_names(schema), {}
    for column, at in zip(schema.columns, match_columns(schema, table), strict=True):
        cells = read_column(column, values_for(column, table, at))
        inputs[names[column.name]] = _as_input(column, cells.expand())
        if column.words:
            codes = (
                np.full(table.n_rows, MISSING) if cells.words is None else cells.holding(cells.words).expand()
            )
            inputs[names[column.name, WORD]] = _as_input(column.of_words, codes)
    if not schema.is_identity:
        return inputs
    matrix = np.zeros((table.n_rows, len(inputs) + len(schema.unused)))
    matrix[:, schema.places] = np.transpose(list(inputs.values()))
    return {_MATRIX: matrix}


def _as_input(column: Column, read: Any) -> np.ndarray:
    if column.kind == "category":  # The codes of unseen and missing values count from the end.
        return np.array([*column.categories, unused_name("<unseen>", column.codes), ""], object)[read]
    read, ticks = as_arrow(read), 1
    if column.kind == "date":
        read, ticks = read.view("int64"), TICKS_A_SECOND[read.type.unit]
    return read.cast("float64", safe=False).to_numpy(zero_copy_only=False) / ticks


def _input_names(schema: Schema) -> dict[Any, str]:
    """By column and, for the text that goes with a column that has words, by (column, WORD)."""
    names: dict[Any, str] = {name: str(name) if schema.named else f"x{name}" for name in schema.names}
    for column in schema.columns:
        if column.words:
            names[column.name, WORD] = unused_name(f"{names[column.name]}.word", names.values())
    return names


def _description(column: Column) -> str:
    if column.offsets:
        return "Seconds since 1970 in local time, as if it were UTC, or NaN if missing."
    if column.unit:
        return f"A {'fraction' if column.unit == PERCENT else 'number in ' + column.unit}, or NaN if missing."
    return _DESCRIPTIONS[column.kind]


def _declare_inputs(schema: Schema, dtype: np.dtype) -> list[ValueInfoProto]:
    if dtype != np.float64 and not (dtype == np.float32 and schema.is_identity):
        raise InputError("dtype must be float64 or, for a model fitted on an array, float32.")
    if schema.is_identity:
        kind, width = helper.np_dtype_to_tensor_dtype(dtype), len(schema.columns) + len(schema.unused)
        return [helper.make_tensor_value_info(_MATRIX, kind, ["rows", width], _DESCRIPTIONS["number"])]
    names = _input_names(schema)
    if "" in names.values() or len(set(names.values())) < len(names):
        raise InputError("ONNX needs each column to have a name of its own. Rename them and fit again.")
    inputs = []
    for column in schema.columns:
        kind = TensorProto.STRING if column.kind == "category" else TensorProto.DOUBLE
        inputs.append(helper.make_tensor_value_info(names[column.name], kind, ["rows"], _description(column)))
        if column.words:
            description = "The word that stands in place of the value, or empty text."
            inputs.append(
                helper.make_tensor_value_info(
                    names[column.name, WORD], TensorProto.STRING, ["rows"], description
                )
            )
    return inputs


def _sums(graph: Graph, model: Model, first_input: str) -> list[Value]:
    schema, n_outputs = model.schema, model.core.n_outputs
    terms = terms_of(model.ensemble, MOST_SPLITS, "ONNX") or [Term.constant(0, 0.0)]
    if schema.is_identity:
        matrix, places = graph.node("Cast", Value(graph, first_input), to=TensorProto.DOUBLE), schema.places
    else:
        values = features(graph, schema, features_used(terms) or [0])
        matrix, places = graph.stack(list(values.values())), [0] * len(schema.features)
        for place, slot in enumerate(values):
            places[slot] = place
    sums = graph.sum_terms(matrix, np.array(places), terms, n_outputs)
    return [graph.column(sums, output) for output in range(n_outputs)]


def _outputs(graph: Graph, model: Model, sums: list[Value]) -> dict[str, tuple[Value, int, list[int]]]:
    """Each output's value, its type, and its shape after the rows."""
    targets = predictions(graph, model, sums)
    if not model.outcome.classes:
        values = [value for (value,) in targets]
        if len(values) == 1:
            return {"prediction": (values[0], TensorProto.DOUBLE, [])}
        return {"prediction": (graph.stack(values), TensorProto.DOUBLE, [len(values)])}
    outputs: dict[str, tuple[Value, int, list[int]]] = {}
    for at, (shares, classes) in enumerate(zip(targets, model.outcome.classes, strict=True)):
        labels, stacked, suffix = _plain_labels(classes), graph.stack(shares), f"_{at}" * (len(targets) > 1)
        label = graph.node("Gather", labels, graph.node("ArgMax", stacked, axis=1, keepdims=0))
        outputs[f"prediction{suffix}"] = label, helper.np_dtype_to_tensor_dtype(labels.dtype), []
        outputs[f"probabilities{suffix}"] = stacked, TensorProto.DOUBLE, [len(shares)]
    return outputs


def _plain_labels(classes: np.ndarray) -> np.ndarray:
    return classes if classes.dtype.kind in "biuf" else np.array(list(map(str, classes)), object)
