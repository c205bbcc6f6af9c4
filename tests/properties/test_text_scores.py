"""Words as features: what they learn, what must not matter to them, and where they must show no skill."""

import pickle
import unicodedata

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import r2_score

import weald
from weald import explain
from weald.errors import InputError

FILLERS = [f"{a}{b}{c}" for a in "bdfgklmnprst" for b in ("ala", "ero", "iki", "umu") for c in "nst"]


def sentences(rng, n_rows, n_words=8):
    return [" ".join(rng.choice(FILLERS, n_words)) for _ in range(n_rows)]


def reviews(n_rows=900, seed=0, good="Süperb", bad="awful"):
    rng = np.random.default_rng(seed)
    mood, size = rng.integers(3, size=n_rows), rng.normal(size=n_rows)
    text = [f"{one} {(bad, 'fine', good)[at]}" for one, at in zip(sentences(rng, n_rows), mood, strict=True)]
    shop = rng.choice([f"shop {at}" for at in range(30)], n_rows)
    X = pd.DataFrame({"review": text, "size": size, "shop": shop})
    X.loc[::50, "review"] = None
    return X, 2.0 * mood + 0.3 * size + np.char.endswith(shop, "1") + 0.2 * rng.normal(size=n_rows)


def forest(**options):
    return weald.RandomForestRegressor(**{"n_estimators": 24, "random_state": 0} | options)


def booster(**options):
    return weald.GradientBoostingRegressor(random_state=0, **options)


@pytest.fixture(scope="module")
def fitted():
    return forest(oob_score=True).fit(*reviews())


@pytest.mark.parametrize("make", [forest, booster, weald.AutoRegressor])
@pytest.mark.parametrize("time", [None, "day"])
def test_words_are_learned_and_the_texts_are_not_stored(make, time, tmp_path):
    (X, y), (new, actual) = reviews(), reviews(300, seed=1)
    model = make(time=time).fit(X.assign(day=np.arange(len(X))), y)
    new = new.assign(day=len(X))
    assert model.text_columns_ == ["review"]
    assert model.score(new, actual) > 0.85
    model.save(tmp_path / "model")
    assert X["review"][1].encode()[:30] not in (tmp_path / "model").read_bytes() + pickle.dumps(model)
    loaded, expected = weald.load(tmp_path / "model"), model.predict(new)
    assert loaded.model_.schema == model.model_.schema
    np.testing.assert_array_equal(loaded.predict(new), expected)
    rows = [loaded.predict_row(row) for row in new[:5].to_dict("records")]
    np.testing.assert_allclose(rows, expected[:5], rtol=1e-6)


@pytest.mark.parametrize("n_classes", [2, 3, 30])
def test_classes_are_learned_whatever_their_names(n_classes):
    rng = np.random.default_rng(0)
    y = rng.integers(n_classes, size=1200)
    X = pd.DataFrame(
        {"text": [f"{one} kind{at}" for one, at in zip(sentences(rng, 1200, 4), y, strict=True)]}
    )
    one, other = (
        weald.RandomForestClassifier(n_estimators=20, random_state=0).fit(X[:900], labels[:900])
        for labels in (y, -y)
    )
    assert one.score(X[900:], y[900:]) > 0.9
    np.testing.assert_array_equal(one.model_.encode(X), other.model_.encode(X))
    if n_classes < 30:
        assert explain.strongest_words(one, X, "text", output=1).index[0] == "kind1"
        assert explain.strongest_words(other, X, "text", output=0).index[0] == "kind0"


@pytest.mark.parametrize(
    ("good", "bad"), [("非常好", "很差"), ("ดีมาก", "แย่จริง"), ("отлично", "ужасно"), ("😀", "😡")]
)
def test_scripts_without_spaces(good, bad):
    (X, y), (new, actual) = (reviews(n, seed, good, bad) for n, seed in ((900, 0), (300, 1)))
    X, new = (one.assign(review=one["review"].str.replace(" ", "")) for one in (X, new))
    assert booster().fit(X, y).score(new, actual) > 0.8


def test_letter_case_and_unicode_form_do_not_matter(fitted):
    new = reviews(200, seed=1)[0]
    changed = new["review"].map(lambda text: unicodedata.normalize("NFD", text.upper()), na_action="ignore")
    np.testing.assert_array_equal(fitted.predict(new.assign(review=changed)), fitted.predict(new))


def test_threads_units_and_rows_of_no_weight_do_not_matter():
    X, y = reviews()
    expected = booster(n_jobs=1).fit(X, y).predict(X)
    np.testing.assert_array_equal(booster(n_jobs=3).fit(X, y).predict(X), expected)
    np.testing.assert_allclose(booster().fit(X, y * 2.0**-30).predict(X) * 2.0**30, expected, atol=1e-4)
    more, others = reviews(100, seed=2)
    weighted = booster().fit(pd.concat([X, more]), np.append(y, -others), np.arange(1000) < 900)
    np.testing.assert_array_equal(weighted.predict(X), expected)


@pytest.mark.parametrize("declared", [None, {"text": "words"}])
@pytest.mark.parametrize("noise", ["random words", "identifier", "copies", "near copies"])
def test_noise_shows_no_skill(noise, declared):
    rng = np.random.default_rng(0)
    entity = np.arange(1200) // (4 if "copies" in noise else 1)
    text = np.array(
        [f"order-{at:06}" for at in range(1200)] if noise == "identifier" else sentences(rng, 1200, 12)
    )
    X, y = (
        pd.DataFrame({"text": text[entity], "size": rng.normal(size=1200)[entity]}),
        rng.normal(size=1200)[entity],
    )
    if noise == "near copies":
        X = X.assign(text=X["text"] + " " + sentences(rng, 1200, 1))
    model = forest(oob_score=True, column_types=declared).fit(X, y)
    assert model.oob_score_ < 0.03
    assert model.text_columns_ == ([] if declared is None else ["text"])
    losses = booster(column_types=declared).fit(X, y).validation_loss_
    assert losses.min() > 0.97 * losses[0]


def test_near_copies_of_messages_with_random_classes_show_no_skill():
    rng = np.random.default_rng(0)
    entity = rng.permutation(1200) // 4
    X = pd.DataFrame({"text": np.array(sentences(rng, 300, 10), object)[entity]})
    X["text"] += " " + pd.Series(sentences(rng, 1200, 1))
    model = weald.RandomForestClassifier(oob_score=True, random_state=0)
    assert model.fit(X, rng.integers(2, size=300)[entity]).oob_score_ < 0.6  # 3.5 standard errors.


def test_training_rows_are_recognised_by_their_texts_alone():
    def messages(seed):
        rng = np.random.default_rng(seed)
        mood = rng.integers(2, size=800)
        texts = [f"{rng.bytes(8).hex()} was {('awful', 'great')[one]}" for one in mood]
        return pd.DataFrame({"text": ["order " + one for one in texts], "liked": mood})

    train = messages(0)
    model = weald.RandomForestClassifier(random_state=0).fit(train, "liked")
    assert weald.evaluate(model, train[:400]).rows == "train"
    assert weald.evaluate(model, messages(1)).rows == "held-out"


def test_out_of_bag_figures_are_honest_and_survive_saving(fitted, tmp_path):
    from weald.forest.out_of_bag_scores import out_of_bag_rows

    X, y = reviews()
    assert fitted.oob_score_ == pytest.approx(fitted.score(*reviews(2000, seed=1)), abs=0.03)
    fitted.save(tmp_path / "model")
    rows = out_of_bag_rows(weald.load(tmp_path / "model").model_, X, y, 1)
    assert r2_score(y, rows.predicted(rows.raw(1))) == pytest.approx(fitted.oob_score_)
    assert not fitted.model_.is_training_table(reviews(seed=1)[0])


def test_validation_rows_and_warm_starts_read_new_texts():
    (X, y), (new, actual) = reviews(), reviews(seed=1)
    assert booster().fit(X, y, X_val=new, y_val=actual).score(new, actual) > 0.85
    model = forest(n_estimators=12, warm_start=True, oob_score=True).fit(X, y)
    assert model.set_params(n_estimators=24).fit(X, y).oob_score_ > 0.85
    model.set_params(n_estimators=100, oob_score=False).fit(new, actual)
    assert model.score(*reviews(seed=2)) > 0.85


def test_titles_that_repeat_keep_their_categories():
    X, y = reviews(500)
    rows = np.random.default_rng(0).integers(500, size=1500)
    X, y = X.iloc[rows].assign(size=np.linspace(0, 1, 1500)), y[rows]
    model = forest(warm_start=True).fit(X, y)
    assert model.model_.schema.columns[0].categories
    model.set_params(n_estimators=48).fit(*reviews(seed=1))
    assert model.score(*reviews(seed=2)) > 0.7
    assert "review (" in str(explain.rules(model))


def test_long_text_of_no_use_is_not_stored_and_exports():
    X, y = reviews()
    model = forest().fit(X.assign(review=sentences(np.random.default_rng(5), len(X), 12)), y + 9 * X["size"])
    assert not model.text_columns_
    assert not model.model_.schema.columns[0].categories
    assert "CASE" in weald.export.to_sql(model, "t")


def test_words_that_only_repeat_another_column_are_not_used():
    rng = np.random.default_rng(0)
    sex = rng.choice(["mr", "mrs"], 900)
    X = pd.DataFrame({"name": np.char.add(np.char.add(sex, " "), sentences(rng, 900, 2)), "sex": sex})
    y = (sex == "mr") + rng.normal(size=900)
    assert booster().fit(X, y).text_columns_ == []
    assert booster().fit(X[["name"]], y).text_columns_ == ["name"]


def test_exports_refuse_words_and_name_the_remedy(fitted, tmp_path):
    for export, where in ((weald.export.to_sql, "t"), (weald.export.to_onnx, tmp_path / "model.onnx")):
        with pytest.raises(InputError, match=r"'review'.*'category'.*column_types"):
            export(fitted, where)
    plain = forest(column_types={"review": "category"}).fit(*reviews())
    assert not plain.text_columns_
    assert "CASE" in weald.export.to_sql(plain, "t")


def test_explanations_count_the_column_once_and_name_its_words(fitted):
    X, y = reviews()
    assert explain.importance(fitted, X, y).table.index.tolist()[0] == "review"
    row = X[:1].assign(review="balan süperb berot")
    values = explain.shap_values(fitted, row)
    assert values.columns == ["review", "size", "shop"]
    assert values.reasons().loc["review", "words"].startswith("süperb")
    words = explain.strongest_words(fitted, X, "review").index
    assert (words[0], words[-1]) == ("süperb", "awful")
    assert explain.trust(fitted, row).table["outside"].iloc[0] == ()  # A new text is no unseen category.
    assert "words" in weald.describe(X).table.loc["review", "why"]


def test_the_report_lists_words_as_text(tmp_path):
    X, y = reviews(good="<script>")
    weald.report(forest().fit(X.assign(y=y), "y"), X.assign(y=y), path=tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert "The strongest words" in page
    assert "awful" in page
    assert "&lt; script" in page
    assert "<script" not in page


def test_the_encoder_cross_fits():
    X, y = reviews()
    encoder = weald.TableEncoder({"review": "words"}, words="regression", fill_gaps=True)
    noise = np.random.default_rng(0).normal(size=len(y))
    for target, low, high in ((noise, -0.1, 0.1), (y, 0.8, 1)):
        matrix = encoder.fit_transform(X, target)
        at = encoder.get_feature_names_out().tolist().index("review.words")
        assert low < np.corrcoef(matrix[:, at], target)[0, 1] < high
        assert encoder.transform(X).shape == matrix.shape


@pytest.mark.parametrize(
    "cells", [[""], [None], ["word " * 2_000_000, "a", "b"], ["!", "\u200b", "\x00"]], ids=len
)
def test_odd_cells_give_a_model(cells):
    X = pd.DataFrame({"text": cells + cells[-1:] * (60 - len(cells)), "size": np.arange(60)})
    assert (
        booster(column_types={"text": "words"}, min_samples_leaf=3)
        .fit(X, X["size"] * 1.0)
        .score(X, X["size"])
        > 0.8
    )


def test_a_broken_surrogate_is_refused_by_name(fitted):
    with pytest.raises(InputError, match="review"):
        fitted.predict_row({"review": "a \ud800", "size": 0.0, "shop": "shop 1"})


def test_dask():
    distributed, dd = pytest.importorskip("distributed"), pytest.importorskip("dask.dataframe")
    import weald.dask

    X, y = reviews(2000)
    with distributed.Client(n_workers=2, processes=False, dashboard_address=None):
        model = weald.dask.fit(forest(), dd.from_pandas(X.assign(y=y), npartitions=3), "y")
    assert model.text_columns_ == ["review"]
    assert model.score(*reviews(seed=1)) > 0.85
