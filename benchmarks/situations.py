"""Generated tables whose best possible answer is known. `benchmarks.known_truth` scores the models on them.

A situation draws its training rows and its fresh rows together, the training rows first. To add one, write a
function under `@situation`.
"""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, softmax
from scipy.stats import norm

FRESH_ROWS = 20_000
NOT_NEGATIVE = (0, np.inf)


@dataclass(frozen=True)
class Sample:
    X: pd.DataFrame
    y: np.ndarray  # Numbers, or classes from 0.
    truth: (
        np.ndarray
    )  # The mean of `y` given `X`, or rows by classes of probabilities. It follows the weights.
    segment: Any = None  # By default, the thirds of the truth.
    weights: Any = None
    copies: Any = None  # How many times each row is in the table.

    @property
    def classify(self) -> bool:
        return self.truth.ndim == 2

    def take(self, rows: np.ndarray) -> "Sample":
        weights = None if self.weights is None else self.weights[rows]
        X = self.X.iloc[rows].reset_index(drop=True)
        return Sample(X, self.y[rows], self.truth[rows], np.asarray(self.segment)[rows], weights)


class Draw(np.random.Generator):
    """Random numbers, and the columns and targets that many situations share."""

    def __init__(self, seed: list[int], n_train: int) -> None:
        super().__init__(np.random.PCG64(seed))
        self.n_train, self.n = n_train, n_train + FRESH_ROWS
        self.row = np.arange(self.n)
        self.fresh = self.row >= n_train

    def noise(self) -> np.ndarray:
        return self.normal(size=self.n)

    def chance(self, probability: Any) -> np.ndarray:
        return self.random(self.n) < probability

    def numbers(self, n_columns: int = 5) -> pd.DataFrame:
        """Standard normal columns named a, b, c and so on."""
        return pd.DataFrame({chr(ord("a") + at): self.noise() for at in range(n_columns)})

    def categories(self, n_categories: int, zipf: float = 0) -> tuple[np.ndarray, np.ndarray]:
        """Each row's category from 0, the most frequent first, and a standard normal effect of it."""
        shares = np.arange(1.0, n_categories + 1) ** -zipf
        codes = self.choice(n_categories, self.n, p=shares / shares.sum())
        return codes, self.normal(size=n_categories)[codes]

    def days(self) -> np.ndarray:
        """The training rows span 1,000 days, and the fresh rows the next 60."""
        return np.sort(
            np.where(self.fresh, self.integers(1000, 1060, self.n), self.integers(0, 1000, self.n))
        )

    def regression(self, X: pd.DataFrame, mean: Any, spread: Any = 1, **rest: Any) -> Sample:
        return Sample(X, np.asarray(mean + spread * self.noise()), np.asarray(mean, float), **rest)

    def prices(self, X: pd.DataFrame, mean: Any, sigma: float, **rest: Any) -> Sample:
        y = mean * self.lognormal(-(sigma**2) / 2, sigma, self.n)
        return Sample(X, np.asarray(y), np.asarray(mean, float), **rest)

    def binary(self, X: pd.DataFrame, probability: Any, **rest: Any) -> Sample:
        return self.classes(X, np.column_stack([1 - probability, probability]), **rest)

    def classes(self, X: pd.DataFrame, probabilities: np.ndarray, **rest: Any) -> Sample:
        return Sample(X, self.multinomial(1, probabilities).argmax(axis=1), probabilities, **rest)


@dataclass(frozen=True)
class Situation:
    generate: Callable[[Draw], Sample]
    rows: int = 4000
    settings: dict[str, str] = field(default_factory=dict)  # For the estimator: `time` or `group`.
    bounds: tuple[float, float] = (-np.inf, np.inf)  # The target's natural range.
    drifts: bool = False  # The fresh rows follow another rule than the training rows.
    typos: bool = False  # Some training targets are wrong, and no fresh one is.

    def draw(self, seed: int) -> tuple[Sample, Sample]:
        """The training rows and the fresh rows."""
        draw = Draw([seed, zlib.crc32(self.generate.__name__.encode())], self.rows)
        sample = self.generate(draw)
        if sample.segment is None:
            level = sample.truth[:, 0] if sample.classify else sample.truth
            sample = replace(sample, segment=np.digitize(level, np.quantile(level, [1 / 3, 2 / 3])))
        rows = draw.row if sample.copies is None else draw.permutation(draw.row.repeat(sample.copies))
        return sample.take(rows[rows < self.rows]), sample.take(rows[rows >= self.rows])


SITUATIONS: dict[str, Situation] = {}


def situation(**traits: Any) -> Callable[[Callable[[Draw], Sample]], Situation]:
    return lambda generate: SITUATIONS.setdefault(generate.__name__, Situation(generate, **traits))


def signal(X: pd.DataFrame) -> np.ndarray:
    """A slope, a wave and an interaction, with a mean of 0 and a standard deviation of about 1.3."""
    return (X.a + np.sin(2 * X.b) + 0.5 * X.a * X.c).to_numpy()


def text(codes: np.ndarray) -> list[str]:
    """Names whose alphabetical order says nothing about the codes."""
    return [f"k{zlib.crc32(str(code).encode()):08x}" for code in codes]


def dates(days: np.ndarray) -> pd.DatetimeIndex:
    return pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D")


# Plain tables, and the extremes of noise and size


@situation()
def smooth(d: Draw) -> Sample:
    return d.regression(X := d.numbers(), signal(X))


@situation()
def two_classes(d: Draw) -> Sample:
    return d.binary(X := d.numbers(), expit(1.5 * signal(X)))


@situation(rows=2000)
def pure_noise(d: Draw) -> Sample:
    return d.regression(X := d.numbers(), np.zeros(d.n), segment=X.a > 0)


@situation(rows=2000)
def pure_noise_classes(d: Draw) -> Sample:
    return d.binary(X := d.numbers(), np.full(d.n, 0.3), segment=X.a > 0)


@situation(rows=3000)
def noiseless(d: Draw) -> Sample:
    return d.regression(X := d.numbers(), signal(X), spread=0)


@situation(rows=3000)
def noiseless_classes(d: Draw) -> Sample:
    return d.binary(X := d.numbers(), (signal(X) > 0).astype(float), segment=X.a > 0)


@situation(rows=80)
def tiny(d: Draw) -> Sample:
    return d.regression(X := d.numbers(), signal(X))


@situation(rows=80)
def tiny_classes(d: Draw) -> Sample:
    return d.binary(X := d.numbers(), expit(1.5 * signal(X)))


# Small probabilities


@situation(rows=8000)
def rare_class(d: Draw) -> Sample:
    return d.binary(X := d.numbers(), expit(signal(X) - 5.5))


@situation(rows=8000)
def probability_floor(d: Draw) -> Sample:
    X = d.numbers()
    sure = X.a + X.b + X.c > 2.5
    return d.binary(X, np.where(sure, 1, 0.005), segment=sure)


@situation(rows=3000)
def many_classes(d: Draw) -> Sample:
    X = d.numbers()
    return d.classes(X, softmax(X.to_numpy() @ d.normal(size=(5, 12)), axis=1))


@situation()
def rare_third_class(d: Draw) -> Sample:
    X = d.numbers()
    return d.classes(X, softmax(np.column_stack([0 * X.a, 2 * signal(X), X.d - 4.5]), axis=1))


# Targets that are far from normal


@situation()
def heavy_tails(d: Draw) -> Sample:
    X = d.numbers()
    return Sample(X, signal(X) + d.standard_t(2.5, d.n), signal(X))


@situation(bounds=NOT_NEGATIVE)
def skewed_prices(d: Draw) -> Sample:
    return d.prices(X := d.numbers(), 100 * np.exp(0.6 * signal(X).clip(-3, 3)), sigma=0.8)


@situation(typos=True)
def one_wild_target(d: Draw) -> Sample:
    sample = d.regression(X := d.numbers(), 8 * signal(X))
    sample.y[d.integers(d.n_train)] = 999_999
    return sample


@situation(typos=True, bounds=NOT_NEGATIVE)
def several_wild_targets(d: Draw) -> Sample:
    sample = d.prices(X := d.numbers(), 100 * np.exp(0.3 * signal(X)), sigma=0.05)
    sample.y[d.choice(d.n_train, 10, replace=False)] *= 1000
    return sample


@situation(bounds=NOT_NEGATIVE)
def zero_inflated(d: Draw) -> Sample:
    sample = d.prices(X := d.numbers(), 50 * np.exp(0.3 * X.b), sigma=0.8)
    paid = expit(1.5 * X.a.to_numpy() - 1.5)
    return Sample(X, sample.y * d.chance(paid), sample.truth * paid)


@situation(bounds=NOT_NEGATIVE)
def censored(d: Draw) -> Sample:
    latent = 3 * signal(X := d.numbers())
    return Sample(X, np.maximum(0, latent + d.noise()), latent * norm.cdf(latent) + norm.pdf(latent))


@situation(bounds=NOT_NEGATIVE)
def small_counts(d: Draw) -> Sample:
    rate = np.exp(0.6 * signal(X := d.numbers()).clip(-3, 3) - 0.5)
    return Sample(X, d.poisson(rate), rate)


@situation(bounds=NOT_NEGATIVE)
def large_counts(d: Draw) -> Sample:
    X = d.numbers()
    rate = 60 * np.maximum(0, X.a + X.b + X.c + X.d).to_numpy()
    return Sample(X, d.poisson(rate), rate, segment=rate > 0)


@situation(bounds=(0, 1))
def proportions(d: Draw) -> Sample:
    share = expit(2.5 * signal(X := d.numbers()))
    return Sample(X, d.binomial(30, share) / 30, share)


@situation()
def bimodal(d: Draw) -> Sample:
    X = d.numbers()
    high = expit(2 * X.d.to_numpy())
    return Sample(X, signal(X) + 8 * d.chance(high) + 0.3 * d.noise(), signal(X) + 8 * high)


@situation()
def heteroscedastic(d: Draw) -> Sample:
    X = d.numbers()
    return d.regression(X, signal(X), spread=np.exp(0.7 * X.d), segment=np.digitize(X.d, [-1, 1]))


# Strong effects in about 25 training rows


@situation(rows=8000)
def rare_flag(d: Draw) -> Sample:
    X = d.numbers(4).assign(flag=d.chance(0.003))
    return d.regression(X, X.a + 20 * X.flag, segment=X.flag)


@situation(rows=8000)
def rare_threshold(d: Draw) -> Sample:
    X = d.numbers(4)
    return d.regression(X, X.a + 20 * (X.d > 2.75), segment=X.d > 2.75)


@situation(rows=8000)
def rare_category(d: Draw) -> Sample:
    shop, _ = d.categories(300)
    X = d.numbers(3).assign(shop=text(shop))
    return d.regression(X, X.a + 20 * (shop == 0), segment=shop == 0)


@situation(rows=8000)
def rare_placeholder(d: Draw) -> Sample:
    X, unknown = d.numbers(3), d.chance(0.003)
    X["age"] = np.where(unknown, -9999, d.uniform(18, 90, d.n))
    return d.regression(X, X.a + 20 * unknown, segment=unknown)


# Categories, missing values and identifiers


@situation()
def many_categories(d: Draw) -> Sample:
    shop, effect = d.categories(500)
    X = d.numbers(2).assign(shop=text(shop))
    return d.regression(X, 0.5 * X.a + effect)


@situation()
def many_categories_classes(d: Draw) -> Sample:
    shop, effect = d.categories(500)
    X = d.numbers(2).assign(shop=text(shop))
    return d.binary(X, expit(0.3 * X.a + 0.7 * effect))


@situation()
def zipf_categories(d: Draw) -> Sample:
    shop, effect = d.categories(3000, zipf=1.1)
    X = d.numbers(2).assign(shop=text(shop))
    return d.regression(X, X.a + 1.5 * effect, segment=np.digitize(shop, [20, 400]))


@situation()
def category_with_proxy(d: Draw) -> Sample:
    shop, size = d.categories(500)
    return d.regression(pd.DataFrame({"shop": text(shop), "size": size}), 0.5 * size)


@situation()
def category_with_proxy_classes(d: Draw) -> Sample:
    shop, size = d.categories(500)
    return d.binary(pd.DataFrame({"shop": text(shop), "size": size}), expit(0.4 * size))


@situation(rows=3000)
def useless_categories(d: Draw) -> Sample:
    X = d.numbers(2).assign(**{f"code{size}": text(d.categories(size)[0]) for size in (30, 300, 1500)})
    return d.binary(X, expit(X.a))


@situation(drifts=True)
def unseen_categories(d: Draw) -> Sample:
    """A new plan is like the usual plan, and not like a missing one."""
    plan, effect = d.categories(40)
    new = d.fresh & d.chance(0.2)
    missing = ~new & d.chance(0.15)
    X = d.numbers(2).assign(plan=pd.Series(text(plan + 40 * new)).mask(missing))
    mean = X.a + np.select([missing, new], [10, 0], effect)
    return d.regression(X, mean, spread=np.where(new, 2**0.5, 1), segment=new + 2 * missing)


@situation()
def missing_values_matter(d: Draw) -> Sample:
    X, missing = d.numbers(), d.chance(0.15)
    mean = X.b + np.where(missing, 3 - X.c, X.a)
    return d.regression(X.assign(a=X.a.mask(missing), e=X.e.mask(d.chance(0.5))), mean, segment=missing)


@situation()
def text_identifier(d: Draw) -> Sample:
    X = d.numbers(3).assign(order=text(d.row))
    return d.regression(X, signal(X))


@situation()
def ordered_identifier(d: Draw) -> Sample:
    """The identifiers sort as the target does, and no fresh row has one that training saw."""
    number = d.permutation(d.n)
    X = d.numbers(2).assign(order=[f"A{one:05}" for one in number])
    return d.regression(X, X.a + 5 * number / d.n)


def sentences(d: Draw, n_words: int) -> pd.Series:
    words = np.array(text(np.arange(500)))
    return pd.Series(map(" ".join, d.choice(words, (d.n, n_words))))


@situation()
def random_words(d: Draw) -> Sample:
    X = d.numbers(3).assign(comment=sentences(d, 8))
    return d.regression(X, signal(X))


@situation()
def telling_words(d: Draw) -> Sample:
    """One word in each text has an effect."""
    codes, effect = d.categories(40)
    X = d.numbers(3).assign(comment=sentences(d, 5) + " " + text(codes + 500))
    return d.regression(X, signal(X) + effect)


@situation(settings={"group": "author"})
def near_copies_of_text(d: Draw) -> Sample:
    """An author's four texts differ in one word, and share their noise."""
    author = d.row // 4
    X = d.numbers(3).assign(comment=sentences(d, 8).to_numpy()[author] + " " + sentences(d, 1), author=author)
    return Sample(X, signal(X) + d.noise()[author], signal(X))


# Rows that are not independent, or do not count alike


@situation(rows=1500)
def exact_copies(d: Draw) -> Sample:
    return d.regression(X := d.numbers(), signal(X), copies=np.where(d.fresh, 1, d.integers(1, 5, d.n)))


@situation(rows=3000)
def oversampled_minority(d: Draw) -> Sample:
    """Eight copies of each positive row, fresh ones too, multiply the odds by eight."""
    sample = d.binary(X := d.numbers(), expit(signal(X) - 3))
    weighted = sample.truth * [1, 8]
    return Sample(X, sample.y, weighted / weighted.sum(axis=1, keepdims=True), copies=1 + 7 * sample.y)


@situation(rows=3000)
def few_kinds_of_row(d: Draw) -> Sample:
    """Here copies arise by chance, and each is a row of its own."""
    X = pd.DataFrame({"sex": d.integers(0, 2, d.n), "deck": d.integers(0, 3, d.n), "child": d.chance(0.3)})
    return d.binary(X, expit(2 * X.sex - 0.8 * X.deck + X.child))


@situation(rows=3000, bounds=(1, 5))
def few_kinds_of_rating(d: Draw) -> Sample:
    X = pd.DataFrame({"plan": d.integers(0, 4, d.n), "member": d.integers(0, 2, d.n)})
    share = expit(X.plan - X.member - 1).to_numpy()
    return Sample(X, 1 + d.binomial(4, share), 1 + 4 * share)


def _patients(d: Draw) -> tuple[pd.DataFrame, np.ndarray]:
    """Ten rows for each patient, whom `height` gives away, and an effect that no column explains."""
    patient = d.row // 10
    return d.numbers(3).assign(patient=patient, height=d.noise()[patient]), d.noise()[patient]


@situation(settings={"group": "patient"})
def groups(d: Draw) -> Sample:
    X, effect = _patients(d)
    return Sample(X, signal(X) + effect + 0.5 * d.noise(), signal(X))


@situation(settings={"group": "patient"})
def groups_classes(d: Draw) -> Sample:
    X, effect = _patients(d)
    y, chance = signal(X) + 0.8 * effect + 0.6 * d.noise() > 0, norm.cdf(signal(X))
    return Sample(X, y.astype(int), np.column_stack([1 - chance, chance]))


@situation()
def uneven_weights(d: Draw) -> Sample:
    """The rows that weigh most are the least noisy."""
    X, weights = d.numbers(), d.lognormal(0, 1, d.n)
    return d.regression(X, signal(X), spread=weights**-0.5, weights=weights)


@situation(rows=6000)
def faint_wrong_rows(d: Draw) -> Sample:
    (shop, effect), wrong = d.categories(300), ~d.fresh & d.chance(0.6)
    X = d.numbers(2).assign(shop=text(shop))
    y = X.a + np.where(wrong, 3 * d.normal(size=300)[shop], effect) + d.noise()
    return Sample(X, y.to_numpy(), X.a.to_numpy() + effect, weights=np.where(wrong, 1e-6, 1))


@situation()
def weighted_classes(d: Draw) -> Sample:
    """As when one negative row in five was kept, and its weight makes up for the others."""
    sample = d.binary(X := d.numbers(), expit(signal(X)))
    weighted = sample.truth * [5, 1]
    return Sample(X, sample.y, weighted / weighted.sum(axis=1, keepdims=True), weights=5.0 - 4 * sample.y)


# Time


@situation(rows=8000, settings={"time": "step"})
def interleaved_series(d: Draw) -> Sample:
    X = d.numbers(2).assign(step=d.row // 2, shop=text(d.row % 2))
    return d.regression(X, X.a, spread=np.where(d.row % 2, 10, 1), segment=d.row % 2)


@situation(settings={"time": "day"})
def weekly_pattern(d: Draw) -> Sample:
    X = d.numbers(3).assign(day=dates(d.days()))
    weekend = X.day.dt.day_of_week > 4
    return d.regression(X, X.a + 3 * weekend, segment=weekend)


@situation(settings={"time": "day"}, drifts=True)
def shared_trend(d: Draw) -> Sample:
    day = d.days()
    X = d.numbers(3).assign(day=dates(day))
    return d.regression(X, signal(X) + day / 100)


@situation(settings={"time": "day"}, drifts=True, bounds=NOT_NEGATIVE)
def one_series_trends(d: Draw) -> Sample:
    day, laptop = d.days(), d.chance(0.5)
    X = pd.DataFrame({"day": dates(day), "item": np.where(laptop, "laptop", "cable")})
    return d.prices(X, np.where(laptop, 1000 + day, 20), sigma=0.05, segment=laptop)


@situation(settings={"time": "day"}, drifts=True, bounds=NOT_NEGATIVE)
def mixed_trends(d: Draw) -> Sample:
    day, (item, size) = d.days(), d.categories(12)
    growth = np.array([0.8, 0.8, 0, -0.6])[item % 4]
    X = d.numbers(1).assign(day=dates(day), item=text(item))
    return d.prices(X, 100 * np.exp(size) * (1 + growth * day / 1000), sigma=0.1, segment=item % 4)


@situation(settings={"time": "day"}, drifts=True, bounds=NOT_NEGATIVE)
def falling_to_zero(d: Draw) -> Sample:
    day = d.days()
    rate = np.maximum(0.5, 100 - day / 10)
    X = d.numbers(2).assign(day=dates(day))
    return Sample(X, d.poisson(rate), rate, segment=X.a > 0)


@situation(settings={"time": "day"}, drifts=True)
def level_shift(d: Draw) -> Sample:
    day = d.days()
    X = d.numbers(3).assign(day=dates(day))
    return d.regression(X, signal(X) + 4 * (day > 800))


@situation(settings={"time": "day"}, drifts=True)
def drifting_classes(d: Draw) -> Sample:
    day = d.days()
    X = d.numbers(3).assign(day=dates(day))
    return d.binary(X, expit(X.a * (2 - day / 300) + X.b))
