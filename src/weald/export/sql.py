"""A model as one SELECT."""

from collections.abc import Iterable, Sequence
from math import inf
from typing import Any

from weald.errors import InputError, suggestion
from weald.export.dialects import DIALECTS, Dialect
from weald.export.program import Value, features, model_of_trees, predictions
from weald.export.query import Query
from weald.export.query_columns import TableQuery
from weald.export.terms import Term, features_used, terms_of
from weald.model.model import Model
from weald.table.features import NumberFormula
from weald.table.frames import Name

MOST_SQL_CATEGORIES = 100_000


def to_sql(
    model: Any,
    table: str | Sequence[str],
    dialect: str = "duckdb",
    *,
    keep: Name | Iterable[Name] = (),
    probabilities: bool = False,
) -> str:
    """A SELECT over the raw table whose last column is the prediction.

    `dialect` is "duckdb", "postgres" or "sqlite".
    `table` is "name" or "schema.name", or a list of such parts if one holds a dot. The columns to `keep`,
    such as identifiers, come first, and then with `probabilities` each class's probability.
    """
    model = model_of_trees(model)
    key = str(dialect).lower().replace("postgresql", "postgres")
    if key not in DIALECTS:
        raise InputError(f"There is no dialect {dialect!r}. {suggestion(dialect, DIALECTS)}")
    if probabilities and len(model.outcome.classes) != 1:
        raise InputError("probabilities needs a model of classes, with one target.")
    chosen, schema = DIALECTS[key], model.schema
    query = TableQuery(
        chosen, lambda name: f"x{name}" if not schema.named and isinstance(name, int) else str(name)
    )
    terms = terms_of(model.ensemble, chosen.most_splits, chosen.title)
    used = features_used(terms)
    _require_readable(model, {source for slot in used for source in schema.features[slot].sources}, chosen)

    values = features(query, schema, used)
    by_output: list[list[Any]] = [[0.0] for _ in range(model.core.n_outputs)]
    for term in terms:
        by_output[term.output].append(query.expression("\n      " + _case(term, values, chosen)))
    totals = (query.apply("real", query.apply("sum", *some)) for some in by_output)
    sums = [query.expression(total.text, *values.values()) for total in totals]

    kept = [keep] if isinstance(keep, str | int) else keep
    outputs = {str(name): query.share(query.expression(query.raw(name))) for name in kept}
    taken = set(map(chosen.name_key, outputs))
    for name, value in _outputs(query, model, predictions(query, model, sums), probabilities).items():
        outputs[f"predicted_{name}" if chosen.name_key(name) in taken else name] = value
    parts = table.split(".") if isinstance(table, str) else table
    return query.select(".".join(map(chosen.name, parts)), outputs)


def _require_readable(model: Model, sources: set[int], dialect: Dialect) -> None:
    schema, by_key = model.schema, dict[object, Name]()
    for name in schema.names:
        if (other := by_key.setdefault(dialect.name_key(name), name)) != name:
            raise InputError(
                f"{dialect.title} cannot tell the columns {other!r} and {name!r} apart. Rename one."
            )
    for feature, highest in zip(schema.features, model.origin.highs.tolist(), strict=False):
        exact = isinstance(feature, NumberFormula) and feature.needs_integers
        if exact and feature.source in sources and feature.origin + highest >= 2**63:
            raise InputError(
                f"Column {schema.columns[feature.source].name!r} holds integers too large for SQL's BIGINT. "
                "Fit again with the column ignored, or typed as text in column_types."
            )
    columns = [schema.columns[source] for source in sources]
    if (n_categories := sum(len(column.categories) for column in columns)) > MOST_SQL_CATEGORIES:
        largest = max(columns, key=lambda column: len(column.categories))
        raise InputError(
            f"The model is too large for {dialect.title}: its columns have {n_categories:,} categories, and the "
            f"limit is {MOST_SQL_CATEGORIES:,}. "
            f"Fit with ignore={largest.name!r}, which has {len(largest.categories):,}."
        )


def _case(term: Term, values: dict[int, Value], dialect: Dialect) -> str:
    """The side that nests deeper continues its parent's CASE, which keeps any tree within a parser's limits.

    Nesting then grows as the logarithm of the leaves, and not as the depth.
    """
    leaves = list(map(dialect.double, term.values.tolist()))
    arms = {~leaf: f"ELSE {value}" for leaf, value in enumerate(leaves)}
    nesting = dict.fromkeys(arms, 0)

    def closed(node: int) -> str:
        return leaves[~node] if node < 0 else f"CASE {arms.pop(node)} END"

    columns = (term.feature, term.threshold, term.missing_right, term.left, term.right)
    splits = list(zip(*(column.tolist() for column in columns), strict=True))
    for node in reversed(range(len(splits))):
        feature, threshold, missing_right, left, right = splits[node]
        tests_right = nesting[right] < nesting[left]
        tested, other = (right, left) if tests_right else (left, right)
        test = _test(values[feature].text, threshold, tests_right, missing_right == tests_right, dialect)
        arms[node] = f"WHEN {test} THEN {closed(tested)} {arms.pop(other)}"
        nesting[node] = max(nesting[other], nesting[tested] + 1)
    return dialect.cast(closed(0 if splits else ~0), "double")


def _test(name: str, threshold: float, above: bool, with_missing: bool, dialect: Dialect) -> str:
    """A comparison with NULL is never true, so a missing value passes only where the test says so."""
    if threshold == inf and above == with_missing:
        return f"{name} IS NULL" if above else f"{name} IS NOT NULL"
    return (
        f"{name} {'>' if above else '<='} {dialect.exact_double(threshold)}"
        + f" OR {name} IS NULL" * with_missing
    )


def _outputs(query: Query, model: Model, targets: list[list[Value]], probabilities: bool) -> dict[str, Any]:
    """Named as `weald predict` names them."""
    default = ["prediction"] if len(targets) == 1 else [f"prediction_{at}" for at in range(len(targets))]
    outputs: dict[str, Any] = {}
    for at, name in enumerate(map(str, model.outcome.names or default)):
        if not model.outcome.classes:
            outputs[name] = targets[at][0]
            continue
        classes, shares = model.outcome.classes[at], list(map(query.share, targets[at]))
        labels = classes.tolist() if classes.dtype.kind in "biuf" else list(map(str, classes))
        if probabilities:
            outputs |= {f"probability_{label}": share for label, share in zip(labels, shares, strict=True)}
        arms = (
            f"WHEN {share.text} THEN {query.dialect.constant(label)}"
            for share, label in zip(shares, labels, strict=True)
        )
        top = query.share(query.apply("max", *shares))
        outputs[name] = query.expression(f"CASE {top.text} {' '.join(arms)} END", top, *shares)
    return outputs
