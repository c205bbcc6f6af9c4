"""Auction prices: from a raw file to a tuned forest, scored on the latest sales.

FILE is Kaggle's Blue Book for Bulldozers. Without it, the auctions are generated.
"""

from common import arguments, auctions, heading, save

import weald

file, out = arguments(__doc__)
sales = file or auctions(out / "auctions.csv")
ORDERS = {
    "UsageBand": ["Low", "Medium", "High"],
    "ProductSize": ["Mini", "Compact", "Small", "Medium", "Large / Medium", "Large"],
}

heading("Read the file, and cache it with its types")
weald.write_table(weald.read_table(sales, column_types=ORDERS), out / "auctions.feather")
table = weald.read_table(out / "auctions.feather")
print(weald.describe(table))

heading("Hold out the latest sales")
train, valid = weald.split(table, time="saledate", size=min(12_000, len(table) // 5))
print(weald.audit(train, valid, target="SalePrice", time="saledate"))

heading("Date parts, codes and filled missing values, applied in the same way to later tables")
# Forests take the raw table. This step is for models that need numbers alone.
encoder = weald.TableEncoder(fill_gaps=True).set_output(transform="pandas")
encoder.fit(train.drop(columns="SalePrice"))
print(encoder.transform(valid).filter(regex="saledate|UsageBand|Hours").head(3).T)

heading("One small tree, and one full tree that memorises its rows")
# With the log taken, `rmsle` and `r2_log` are the RMSE and R² of the log price.
small = weald.DecisionTreeRegressor(max_depth=3, target_transform="log").fit(train, "SalePrice")
save(weald.plot.tree(small), out / "tree.png")
full = weald.DecisionTreeRegressor(target_transform="log", random_state=0).fit(train, "SalePrice")
print(weald.evaluate(full, train), weald.evaluate(full, valid), sep="\n\n")

heading("A forest, on training rows, out of bag and on the latest sales")
forest = weald.RandomForestRegressor(time="saledate", target_transform="log", random_state=0)
forest.fit(train, "SalePrice")
print(weald.evaluate(forest, train), weald.evaluate(forest), weald.evaluate(forest, valid), sep="\n\n")
save(weald.plot.score_by_trees(forest, valid), out / "trees.png")

heading("One sale: what each tree says, and its neighbours in tree space")
sale = valid.head(1)
print("The first ten trees:", forest.predict_trees(sale)[0, :10].round())
print(f"The forest: {forest.predict(sale)[0]:,.0f}. The price: {sale['SalePrice'].item():,.0f}.")
print(weald.explain.neighbors(forest, sale, among=train))

heading("Plain forests of 40 trees")
plain = {"n_estimators": 40, "refine": False, "oob_score": True, "target_transform": "log", "random_state": 0}
plain |= {"bootstrap": True, "max_features": 1.0, "min_samples_leaf": 1}
tuned = plain | {"max_features": 0.5, "min_samples_leaf": 3}
few = min(20_000, len(train) // 4)
variants = {
    "all the rows and columns": (weald.RandomForestRegressor(**plain), train),
    f"one subset of {few:,} rows": (weald.RandomForestRegressor(**plain), train.sample(few, random_state=0)),
    f"{few:,} rows per tree": (weald.RandomForestRegressor(**plain, max_samples=few), train),
    "half the columns, leaves of 3": (weald.RandomForestRegressor(**tuned), train),
    "the same, as extra trees": (weald.ExtraTreesRegressor(**tuned), train),
}
for name, (model, rows) in variants.items():
    held_out, out_of_bag = weald.evaluate(model.fit(rows, "SalePrice"), valid), weald.evaluate(model)
    print(
        f"{name:30} RMSLE {held_out['rmsle']:.3f}   R² {held_out['r2_log']:.3f}"
        f"   out-of-bag R² {out_of_bag['r2_log']:.3f}"
    )

model, leaves = weald.RandomForestRegressor(**tuned), [1, 3, 5, 10, 25]
curve = weald.plot.score_by_parameter(model, "min_samples_leaf", leaves, train, "SalePrice", valid=valid)
save(curve, out / "leaves.png")
