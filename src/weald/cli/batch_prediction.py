"""From a batch of raw rows to the batch that `weald predict` writes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from weald.cli.messages import note
from weald.cli.options import column_list
from weald.errors import InputError, suggestion
from weald.io.decimals import check_decimal, file_decimal
from weald.io.options import ReadOptions
from weald.runtime.results import counted
from weald.runtime.threads import thread_count
from weald.table.cells import is_text
from weald.table.column import Column
from weald.table.conversion import convert, guess
from weald.table.encode import encode, match_columns
from weald.table.frames import as_table
from weald.table.schema import Schema

if TYPE_CHECKING:
    from weald.model.model import Model


def match_names(table: pa.Table, wanted: list[Any]) -> pa.Table:
    """The table with each column renamed that differs from a wanted name only in letter case."""
    absent = {str(name).casefold(): str(name) for name in set(map(str, wanted)) - set(table.column_names)}
    alike = Counter(name.casefold() for name in table.column_names)
    taken = set(map(str, wanted))
    return table.rename_columns(
        [
            absent.get(name.casefold(), name) if name not in taken and alike[name.casefold()] == 1 else name
            for name in table.column_names
        ]
    )


class BatchPredictor:
    """Called on each batch in turn. Text is read by the model's stored types, and never guessed again."""

    def __init__(self, model: "Model", keep: list[str], probabilities: bool, coverage: float | None) -> None:
        if probabilities and model.classes is None:
            raise InputError(
                "--probabilities needs a model of classes. For bounds on a number, use --interval."
            )
        if isinstance(model.classes, list) and (probabilities or coverage is not None):
            raise InputError("--probabilities and --interval need a model of one target.")
        if coverage is not None and not 0 < coverage < 1:
            raise InputError(f"--interval is a share between 0 and 1, such as 0.9, not {coverage:g}.")
        self._model, self._keep, self._probabilities, self._coverage = model, keep, probabilities, coverage
        self._schema: Schema = model.schema
        self._columns: list[Column] = list(model.schema.columns)
        self._options = ReadOptions()
        self._decimal_settled = False
        self._rows = 0
        self._unseen: Counter[Any] = Counter()

    def set_formats(self, options: ReadOptions, date_formats: dict[str, Any]) -> None:
        """Sets the date formats and decimal mark, for a file that differs from the training file in them."""
        dates = {str(column.name): at for at, column in enumerate(self._columns) if column.kind == "date"}
        for name, date_format in date_formats.items():
            if name not in dates or "%" not in date_format:
                hint = f" {suggestion(name, dates)}" if dates and name not in dates else ""
                raise InputError(
                    f"Types are set by the model: --type can only give a date column's format.{hint}"
                )
            declared = guess(name, pa.array([], pa.string()), date_format)
            self._columns[dates[name]] = replace(self._columns[dates[name]], date_format=declared.date_format)
        self._options = options
        if decimal := options.decimal:
            self._decimal_settled = True
            self._columns = [replace(c, decimal=decimal) if c.kind == "number" else c for c in self._columns]

    def __call__(self, batch: pa.Table) -> pa.Table:
        kept = {
            name: batch.column(as_table(batch).position(name))
            for name in column_list(self._keep, batch.column_names)
        }
        if not self._schema.named and batch.num_columns > len(self._columns):
            batch = batch.drop_columns(list(kept))
        raw = self._matched(batch)
        if not self._rows:
            self._schema = replace(self._schema, columns=tuple(self._columns))
        features = encode(self._schema, raw, thread_count(), self._rows + 1, unseen=self._unseen)
        self._rows += len(batch)
        outputs = self._outputs(features)
        return pa.table(
            kept | {f"predicted_{name}" if name in kept else name: values for name, values in outputs.items()}
        )

    def features(self, table: pa.Table) -> pa.Table:
        """The model's columns of a whole file, with numbers and dates converted."""
        raw = self._matched(table)
        pairs = zip(self._columns, raw.columns, strict=True)
        converted = [
            values if column.kind == "category" else convert(column, values) for column, values in pairs
        ]
        return pa.table(converted, names=raw.column_names)

    def _matched(self, batch: pa.Table) -> pa.Table:
        """The model's columns, in its order and under its names."""
        places = match_columns(self._schema, as_table(match_names(batch, self._schema.names)))
        if not self._decimal_settled:
            self._settle_decimal(batch, places)
        names = batch.column_names
        missing = self._options.missing(names)
        for at, (column, place) in enumerate(zip(self._columns, places, strict=True)):
            if words := missing.get(names[place]):
                self._columns[at] = replace(
                    column, missing_values=tuple(sorted({*column.missing_values, *words}))
                )
        columns = [batch.column(place) for place in places]
        return pa.table(columns, names=list(map(str, self._schema.names)), metadata=batch.schema.metadata)

    def _settle_decimal(self, batch: pa.Table, places: Sequence[int]) -> None:
        """A column that was fitted as numbers, not as text, has no stored mark and takes the file's."""
        self._decimal_settled = True
        columns, origin, kinds = self._columns, self._model.origin, batch.schema.types
        numbers = {
            at for at, column in enumerate(columns) if column.kind == "number" and is_text(kinds[places[at]])
        }
        unspelled = [at for at in sorted(numbers) if columns[at].reason.endswith(" numbers")]
        mark = file_decimal(batch.select([places[at] for at in unspelled]))
        for at in unspelled:
            columns[at] = replace(columns[at], decimal=mark)
        for feature, low, high in zip(self._schema.features, origin.lows, origin.highs, strict=False):
            at = feature.source
            if at in numbers and feature.is_plain:
                check_decimal(columns[at], batch.column(places[at]), low, high)

    def _outputs(self, features: np.ndarray) -> dict[str, Any]:
        model, coverage, n_threads = self._model, self._coverage, thread_count()
        name, raw = (
            "prediction" if model.target is None else str(model.target),
            model.core.raw(features, n_threads),
        )
        outputs: dict[str, Any] = {}
        if isinstance(model.classes, np.ndarray):
            labels, chances = pa.array(model.classes).cast(pa.string()).to_pylist(), model.probabilities(raw)
            if self._probabilities:
                outputs |= {f"probability_{label}": own for label, own in zip(labels, chances.T, strict=True)}
            if coverage is not None:
                likely = model.calibration(for_classes=True).likely_classes(chances, coverage)
                outputs[f"{name}_set"] = _spell_sets(likely, labels)
        elif coverage is not None:
            tails = model.calibration(for_classes=False).tails(coverage)
            outputs[f"{name}_lower"], outputs[f"{name}_upper"] = model.quantiles(features, tails, n_threads).T
        predictions = model.answers(raw)
        if predictions.ndim == 1:
            return outputs | {name: predictions}
        names = model.outcome.names or [f"prediction_{at}" for at in range(predictions.shape[1])]
        return dict(zip(map(str, names), predictions.T, strict=True))

    def summarise(self, output: str) -> None:
        if unseen := +self._unseen:
            listed = [f"{name!r} ({counted(rows, 'row')})" for name, rows in unseen.most_common(3)]
            more = f" and {len(unseen) - 3} more" if len(unseen) > 3 else ""
            note(f"Categories that were not in training were found in {', '.join(listed)}{more}.")
        if output != "-":
            note(f"Wrote {counted(self._rows, 'prediction')} to {output}.")


def _spell_sets(members: np.ndarray, labels: list[str]) -> pa.Array:
    """Each row's classes, from a mask of shape (rows, classes), as text such as "dealer|exporter"."""
    sizes = np.concatenate([[0], np.cumsum(members.sum(axis=1))])
    sets = pa.ListArray.from_arrays(pa.array(sizes, pa.int32()), pa.array(labels).take(members.nonzero()[1]))
    return pc.binary_join(sets, "|")
