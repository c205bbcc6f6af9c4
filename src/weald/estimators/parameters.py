"""What each parameter may be. One table serves every estimator, so a name means one thing throughout."""

from collections.abc import Callable, Iterable, Mapping
from datetime import date
from math import inf
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from weald.errors import InputError


class Allowed(NamedTuple):
    words: str
    holds: Callable[[Any], bool]


def whole(least: int) -> Allowed:
    return Allowed(f"a whole number from {least}", lambda value: _is(value, Integral) and value >= least)


def number(low: float, high: float = inf, *, above: bool = False, share: bool = False) -> Allowed:
    """From `low`, or `above` it, up to `high`. A `share` is a float, since a whole number there is a count."""
    words = f"a {'share' if share else 'number'} {'above' if above else 'from'} {low:g}"

    def holds(value: Any) -> bool:
        typed = _is(value, Real) and not (share and isinstance(value, Integral))
        return typed and (low < value if above else low <= value) and value <= high and value < inf

    return Allowed(words + (f" up to {high:g}" if high < inf else ""), holds)


def one_of(*words: str) -> Allowed:
    return Allowed(", ".join(map(repr, words)), lambda value: isinstance(value, str) and value in words)


def instance(words: str, *kinds: Any) -> Allowed:
    return Allowed(words, lambda value: isinstance(value, kinds))


def _is(value: Any, kind: type) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool)


NONE = Allowed("None", lambda value: value is None)
FLAG = instance("True, False", bool, np.bool_)
AUTO = one_of("auto")
SHARE = number(0, 1, above=True, share=True)
FRACTION = Allowed("a share between 0 and 1", lambda value: SHARE.holds(value) and value < 1)
NAME = instance("a column's name", str, Integral, tuple)
LIST = Allowed("a list", lambda value: isinstance(value, Iterable) and not isinstance(value, str | Mapping))
DICT = instance("a dict", Mapping)
_SEED = Allowed(
    "a whole number from 0 below 2**32", lambda value: isinstance(value, Integral) and 0 <= int(value) < 2**32
)

Rules = dict[str, tuple[Allowed, ...]]

RULES: Rules = {
    "time": (NAME, NONE),
    "group": (NAME, NONE),
    "ignore": (NAME, LIST, NONE),
    "column_types": (DICT, NONE),
    "missing_values": (instance("a word, a number or a date", str, Real, date), LIST, DICT, NONE),
    "n_jobs": (Allowed("a whole number but 0", lambda value: _is(value, Integral) and value != 0), NONE),
    "random_state": (_SEED, instance("a NumPy generator", np.random.RandomState, np.random.Generator), NONE),
    "verbose": (whole(0), FLAG),
    "target_transform": (one_of("log", "log1p"), NONE),
    "class_weight": (one_of("balanced"), DICT, LIST, NONE),
    "splitter": (one_of("best", "random"),),
    "max_features": (whole(1), SHARE, one_of("sqrt", "log2"), NONE),
    "max_depth": (whole(1), NONE),
    "min_samples_split": (whole(2), SHARE),
    "min_samples_leaf": (whole(1), SHARE),
    "min_weight_fraction_leaf": (number(0, 0.5),),
    "max_leaf_nodes": (whole(2), NONE),
    "min_impurity_decrease": (number(0),),
    "ccp_alpha": (number(0),),
    "monotonic_cst": (DICT, LIST, NONE),
    "n_estimators": (whole(1),),
    "warm_start": (FLAG,),
}


def check_parameters(owner: str, parameters: Mapping[str, Any], rules: Rules) -> None:
    for name, value in parameters.items():
        if not any(allowed.holds(value) for allowed in rules[name]):
            listed = ", ".join(allowed.words for allowed in rules[name])
            choices = " or ".join(listed.rsplit(", ", 1))
            raise InputError(f"The {name!r} parameter of {owner} must be {choices}. Got {value!r} instead.")
