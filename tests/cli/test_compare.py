import pytest

import weald


def test_compare_prints_every_model_and_writes_it(run):
    out = run("compare auctions.csv --target price --log-target --time sold --ignore buyer -o ladder.csv").out
    assert "the latest by 'sold'" in out
    ladder = weald.read_table("ladder.csv").set_index("model")
    assert ladder["rmsle"]["auto"] < ladder["rmsle"]["tree"] < ladder["rmsle"]["mean"]


@pytest.mark.parametrize(("family", "kind"), [("boosting", "GradientBoosting"), ("auto", "Auto")])
def test_fit_chooses_a_family(run, family, kind):
    run(f"fit auctions.csv --target price --model {family} --no-checks -o m.weald")
    assert type(weald.load("m.weald")).__name__ == f"{kind}Regressor"
    assert "price_lower" in run("predict m.weald auctions.csv --interval 0.8").out
