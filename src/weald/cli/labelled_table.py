"""Reads a whole file as a saved model expects it, with the target beside the features."""

from typing import Any

import pyarrow as pa

from weald.cli.batch_prediction import BatchPredictor, match_names
from weald.cli.training_table import with_target, words_in_target
from weald.errors import InputError
from weald.io.decimals import file_decimal
from weald.io.options import ReadOptions
from weald.io.reading import read_raw
from weald.model.model import Model
from weald.table.conversion import convert, guess
from weald.table.frames import as_table
from weald.validation.arrays import read_classes


def read_labelled(
    model: Model,
    file: str,
    read_options: ReadOptions,
    date_formats: dict[str, Any],
    *,
    needs_target: bool = True,
) -> pa.Table:
    """If `needs_target`, the file must have the target, and rows that lack it are left out."""
    if needs_target and model.target is None:
        raise InputError("The model does not know the name of its one target. Fit it on a column's name.")
    roles = [str(name) for name in (model.target, model.origin.time, model.origin.group) if name is not None]
    raw, reader = match_names(read_raw(file, read_options), roles), BatchPredictor(model, [], False, None)
    reader.set_formats(read_options, date_formats)
    try:
        if needs_target:
            as_table(raw).position(roles[0])
        features = reader.features(raw)
        if not needs_target:
            return features
        columns = dict(zip(features.column_names, features.columns, strict=True))
        columns |= {name: raw[name] for name in roles if name in raw.column_names and name not in columns}
        missing = read_options.missing(raw.column_names).get(roles[0], ())
        return _with_typed_target(
            model, pa.table(columns), read_options.decimal or file_decimal(raw), missing, file
        )
    except InputError as error:
        raise InputError(f"{file}: {error}") from None


def _with_typed_target(
    model: Model, table: pa.Table, decimal: str, missing: tuple[str, ...], file: str
) -> pa.Table:
    name = str(model.target)
    at, raw = table.column_names.index(name), table[name]
    textual = model.classes is not None and model.classes.dtype.kind in "OU"
    # What was declared missing in every feature was declared for the whole file.
    missing += tuple(set.intersection(*(set(column.missing_values) for column in model.schema.columns)))
    kind = guess(name, raw, "text" if textual else None, decimal, missing)
    if kind.words:
        raise InputError(words_in_target(kind))
    table = with_target(table.set_column(at, name, convert(kind, raw)), name, file)
    if model.classes is None:
        return table
    codes, classes = read_classes(as_table(table), name, model.classes)
    return (
        table if len(classes) > len(model.classes) else table.set_column(at, name, pa.array(classes[codes]))
    )
