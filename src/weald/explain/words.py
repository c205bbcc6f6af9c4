"""The words of a text column that move its scores most."""

from collections import Counter
from collections.abc import Iterable
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from weald.errors import InputError
from weald.explain.arguments import model_of, position_of, require_count, rows_to_explain, table_of
from weald.explain.columns import typed_frame
from weald.explain.labels import output_names
from weald.model.model import Model
from weald.table.frames import Name
from weald.table.text_features import TextScore
from weald.text.ngrams import WHOLE, Texts, split_words

_MOST_ROWS, _MOST_CHARACTERS = 20_000, 2_000_000


def strongest_words(
    model: Any, X: Any, column: Name, *, output: Any = None, n_words: int = 10
) -> pd.DataFrame:
    """The words and pairs of words in a column of `X` that raise and lower the prediction most.

    A model stores no words, so they are taken from `X`. `weight` is a word's part in the column's linear scores, and
    `rows` counts the rows that have it. Words are ranked by weight times the root of that count.

    Parameters
    ----------
    model : estimator
        A fitted weald model.
    X : table
        The rows whose words are ranked. A large table is sampled.
    column : str
        One of the model's `text_columns_`.
    output : class or target, optional
        The class or target to explain. By default it is the last.
    n_words : int, default 10
        How many words to list in each direction.
    """
    fitted, table = model_of(model, "strongest_words"), table_of(X)
    require_count(n_words, "n_words")
    source = position_of(column, fitted.schema.names)
    if not fitted.schema.columns[source].use_words:
        raise InputError(
            f"The model does not use the words of {column!r}. Its `text_columns_` lists those it does."
        )
    outputs = output_names(fitted)
    at = len(outputs) - 1 if output is None else position_of(output, outputs, "The model has no output")
    sample = table.take(rows_to_explain(table.n_rows, _MOST_ROWS, 0))
    texts = typed_frame(fitted.schema, sample).iloc[:, source].dropna()
    sizes = texts.str.len()
    words = word_weights(fitted, source, texts[sizes.cumsum() - sizes < _MOST_CHARACTERS], at)
    ranks = (words["weight"] * np.sqrt(words["rows"])).sort_values(ascending=False, kind="stable")
    return words.loc[[*ranks[ranks > 0].index[:n_words], *ranks[ranks < 0].index[-n_words:]]]


def word_weights(model: Model, source: int, texts: Iterable[str], output: int) -> pd.DataFrame:
    """For each word and pair of words in some texts: its `weight` toward an output, and its number of `rows`."""
    counts: Counter[tuple[str, ...]] = Counter()
    for words in map(split_words, texts):
        counts.update(dict.fromkeys([*zip(words), *pairwise(words)], 1))
    terms = pd.Index([" ".join(term) for term in counts], name="word", dtype=object)
    alone, sums = Texts.of(pa.array(terms.tolist(), pa.large_string())), np.zeros(len(terms))
    is_binary = model.link.classes_per_target == (2,)
    wanted = output + (is_binary and model.core.n_outputs == 1)
    for score in (model.schema.features[slot] for slot in model.schema.slots[source]):
        if isinstance(score, TextScore) and score.kinds != WHOLE and (is_binary or score.output == wanted):
            sums += score.sums(alone) * (1 if score.output == wanted else -1)
    # A pair's weight is what it has beyond its two words.
    by_term = dict(zip(counts, sums.tolist(), strict=True))
    weights = [own - sum(by_term[word,] for word in set(term) if term[1:]) for term, own in by_term.items()]
    return pd.DataFrame(
        {"weight": np.array(weights, float), "rows": np.array([*counts.values()], int)}, terms
    )


def moving_words(model: Model, column: Name, text: Any, output: int, direction: float) -> str:
    """Up to three words of one text that push an output in a direction."""
    if not isinstance(text, str) or column not in model.schema.names:
        return ""
    pushes = word_weights(model, model.schema.names.index(column), [text], output)["weight"] * np.sign(
        direction
    )
    return ", ".join(pushes[pushes > 0].nlargest(3).index)
