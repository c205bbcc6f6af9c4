"""Building an ONNX graph. Every value is one double per row, with NaN if it is missing."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

from weald.errors import InputError
from weald.export.category_forms import other_forms, text_codes
from weald.export.program import Value
from weald.export.terms import Term
from weald.table.categories import MISSING, UNSEEN
from weald.table.column import Column

ML = "ai.onnx.ml"
WORD = "word"  # With a column's name, the key of the input that holds its words.

_OPERATORS = {"+": "Add", "-": "Sub", "*": "Mul", "/": "Div", "real": "Identity"}


class Graph:
    title = "ONNX"

    def __init__(self, input_names: dict[Any, str]) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self._input_names = input_names
        self._prefix = unused_name("v", {name.rstrip("0123456789") for name in input_names.values()})
        self._count = 0

    def _new(self) -> Value:
        self._count += 1
        return Value(self, f"{self._prefix}{self._count}")

    def tensor(self, given: Any) -> str:
        """The name of a value, or of a new constant. A bare number is a double."""
        if isinstance(given, Value):
            return given.text
        array = given if isinstance(given, np.ndarray) else np.array(given, np.float64)
        self.constants.append(numpy_helper.from_array(array, self._new().text))
        return self.constants[-1].name

    def node(self, operator: str, *inputs: Any, **attributes: Any) -> Value:
        result = self._new()
        self.nodes.append(
            helper.make_node(operator, list(map(self.tensor, inputs)), [result.text], **attributes)
        )
        return result

    def stack(self, values: Sequence[Value]) -> Value:
        """Shape (rows, values)."""
        return self.node("Concat", *(self.node("Unsqueeze", one, np.array([1])) for one in values), axis=1)

    def column(self, matrix: Value, at: int) -> Value:
        return self.node("Gather", matrix, np.array(at), axis=1)

    def apply(self, operation: str, *operands: Any) -> Value:
        match operation, operands:
            case "//", (left, right):
                return self.node("Floor", left / right)
            case "%", (left, right):
                return left - left // right * right
            case "null_if", (value, missing):
                return self.node("Where", self.node("Equal", value, missing), np.nan, value)
            case "if_less", (left, right, then, otherwise):
                return self.node("Where", self.node("Less", left, right), then, otherwise)
        return self.node(_OPERATORS.get(operation, operation.title()), *operands)

    def share(self, value: Value) -> Value:
        return value

    def _input(self, column: Column) -> Value:
        return Value(self, self._input_names[column.name])

    def number(self, column: Column, *, whole: bool) -> Value:
        if whole:
            raise InputError(
                f"Column {column.name!r} holds integers that doubles cannot tell apart, and ONNX's integers "
                "cannot be missing. Fit again with the column ignored, or typed as text in column_types."
            )
        return self._input(column)

    def boolean(self, column: Column) -> Value:
        return self._input(column)

    def timestamp(self, column: Column) -> tuple[Value, int]:
        return self._input(column), 1

    def code(self, column: Column) -> Value:
        return self._code(column, self._input(column))

    def word(self, column: Column) -> Value:
        return self._code(column.of_words, Value(self, self._input_names[column.name, WORD]))

    def _code(self, column: Column, text: Value) -> Value:
        # A split into at most one piece trims spaces, and gives no piece at all where every text is blank.
        pieces = self.node("StringSplit", text, maxsplit=0)
        self.nodes[-1].output.append(self._new().text)
        pieces = self.node("Concat", pieces, self.stack([text]), axis=1)
        codes = other_forms(column) | text_codes(column) | {"": MISSING}
        return self.node(
            "LabelEncoder",
            self.column(pieces, 0),
            domain=ML,
            keys_strings=list(codes),
            values_tensor=numpy_helper.from_array(np.array(list(codes.values()), np.float64)),
            default_tensor=numpy_helper.from_array(np.array([UNSEEN], np.float64)),
        )

    def look_up(self, code: Value, table: np.ndarray) -> Value:
        return self.node("Gather", table, self.node("Cast", code, to=TensorProto.INT64))

    def step(self, value: Value, starts: Sequence[int], results: Sequence[int]) -> Value:
        """A binary search in all rows at once."""
        n_halvings = len(starts).bit_length()
        padded = np.full(2**n_halvings, np.inf)
        padded[1 : len(starts) + 1] = starts
        table = Value(self, self.tensor(padded))
        place = self.node("Expand", np.array(0), self.node("Shape", value))
        for halving in reversed(range(n_halvings)):
            further = self.node("Add", place, np.array(2**halving))
            reached = self.node("Less", self.node("Gather", table, further) - 1, self.node("Floor", value))
            place = self.node("Where", reached, further, place)
        return self.node("Gather", np.array(results, np.float64), place)

    def sum_terms(self, matrix: Value, places: np.ndarray, terms: list[Term], n_outputs: int) -> Value:
        """Shape (rows, outputs). `places` gives each feature's column in the matrix."""
        terms = [term if len(term.threshold) else _stump(term) for term in terms]
        n_splits, n_leaves = [len(term.threshold) for term in terms], [len(term.values) for term in terms]
        roots, first_leaves = np.cumsum([0, *n_splits[:-1]]), np.cumsum([0, *n_leaves[:-1]])

        def joined(field: str) -> np.ndarray:
            return np.concatenate([getattr(term, field) for term in terms])

        integers = {
            "tree_roots": roots,
            "nodes_featureids": places[joined("feature")],
            "nodes_missing_value_tracks_true": ~joined("missing_right"),
            "leaf_targetids": np.repeat([term.output for term in terms], n_leaves),
        }
        for side, children in (("true", joined("left")), ("false", joined("right"))):
            integers[f"nodes_{side}leafs"] = children < 0
            integers[f"nodes_{side}nodeids"] = np.where(
                children < 0, ~children + first_leaves.repeat(n_splits), children + roots.repeat(n_splits)
            )
        sums = self.node(
            "TreeEnsemble",
            matrix,
            domain=ML,
            n_targets=n_outputs,
            nodes_modes=numpy_helper.from_array(np.zeros(sum(n_splits), np.uint8)),  # value <= threshold
            nodes_splits=numpy_helper.from_array(joined("threshold")),
            leaf_weights=numpy_helper.from_array(joined("values")),
        )
        for name, numbers in integers.items():  # The helper would check the type of every one.
            attribute = self.nodes[-1].attribute.add(name=name)
            attribute.type = attribute.INTS
            attribute.ints.extend(numbers.astype(np.int64).tolist())
        return sums


def _stump(term: Term) -> Term:
    """ONNX has no tree without a split, so a single leaf goes on both sides of one."""
    zero = np.zeros(1, np.int64)
    return Term(term.output, zero, np.zeros(1), zero > 0, ~zero, ~(zero + 1), term.values.repeat(2))


def unused_name(name: str, taken: Collection[str]) -> str:
    while name in taken:
        name += "_"
    return name
