"""Entity embeddings: a network learns a vector for each category, and a forest splits on the vectors.

FILE is Kaggle's Blue Book for Bulldozers. Without it, the auctions are generated. This needs the `neural` extra.
"""

from common import arguments, auctions, heading, save
from sklearn.pipeline import make_pipeline

import weald

file, out = arguments(__doc__)
table = weald.read_table(file or auctions(out / "auctions.csv", rows=4_000))

heading("A split that leaks, and one that does not")
sold = table["saledate"].dt
early = (sold.year < sold.year.max() - 1) | (sold.month < 10)  # "or" lets in the last year's first months.
if early.all():
    print("This file has no sales after September, so that rule holds nothing out.")
else:
    print(weald.audit(table[early], table[~early], target="SalePrice", time="saledate"))
train, valid = weald.split(table, time="saledate", size=min(12_000, len(table) // 5))

heading("A network with an embedding for each categorical column")
# Columns of up to `max_levels` values count as categorical. The others are normalised.
# 9,000 categories and batches of 1,024 suit 400,000 rows, so a small file gets less of each.
settings = {"max_levels": min(9_000, len(train) // 40), "batch_size": min(1_024, len(train) // 40)}
settings |= {"layers": (500, 250), "epochs": 5, "random_state": 0}
settings |= {"target_transform": "log", "y_range": (train["SalePrice"].min(), train["SalePrice"].max())}
test = weald.neural.NetworkRegressor(**settings).find_learning_rate(train, "SalePrice")
save(test.plot(), out / "learning-rate.png")

settings["learning_rate"] = test.suggestion  # The peak of a one-cycle schedule.
network = weald.neural.NetworkRegressor(**settings).fit(train, "SalePrice")
print(f"Learning rate {test.suggestion:.2g}. Widths:", dict(list(network.embedding_sizes_.items())[:6]))
save(weald.plot.losses(network), out / "losses.png")
save(weald.plot.embedding(network, "ProductSize"), out / "embedding.png")

heading("A forest on the table, and a forest on its embeddings")
trees = {"n_estimators": 40, "max_samples": min(200_000, len(train)), "max_features": 0.5}
trees |= {
    "min_samples_leaf": 5,
    "refine": False,
    "oob_score": True,
    "target_transform": "log",
    "random_state": 0,
}
forest = weald.RandomForestRegressor(**trees).fit(train, "SalePrice")

# Each training row is embedded by a network that never saw its price, so the out-of-bag score stays fair.
both = make_pipeline(weald.neural.EntityEmbedder(**settings), weald.RandomForestRegressor(**trees))
both.fit(train.drop(columns="SalePrice"), train["SalePrice"])
print(f"{table.shape[1] - 1} columns became {both[-1].n_features_in_}.")

for name, model in {"network": network, "forest": forest, "forest on embeddings": both}.items():
    print(f"{name:22} held-out RMSLE {weald.evaluate(model, valid, 'SalePrice')['rmsle']:.3f}")
for name, model in {"forest": forest, "forest on embeddings": both[-1]}.items():
    print(f"{name:20} out-of-bag RMSLE {weald.evaluate(model)['rmsle']:.3f}")
