"""House prices: a first model in five steps.

FILE is the California housing table, with `median_house_value`. Without it, the districts are generated.
"""

from common import arguments, districts, heading, save

import weald

file, out = arguments(__doc__)

# 1 and 2. Choose a model, and configure it.
forest = weald.RandomForestRegressor(random_state=42)

# 3. Arrange the data. Text and missing values stay as they are.
table = weald.read_table(file or districts(out / "districts.csv"))
train, test = weald.split(table, size=0.2, random_state=42)

# 4. Fit.
forest.fit(train, "median_house_value")

# 5. Evaluate.
heading("The forest on held-out districts")
scores = weald.evaluate(forest, test)
print(scores)

heading("Scores on training rows are too good, most of all for one tree")
tree = weald.DecisionTreeRegressor(random_state=42).fit(train, "median_house_value")
for name, model in {"forest": forest, "tree": tree}.items():
    for rows in (train, test):
        found = weald.evaluate(model, rows)
        print(f"{name:7} {found.rows:9} RMSE {found['rmse']:7,.0f}   R² {found['r2']:.3f}")

heading("The forest's errors")
save(weald.plot.predicted_vs_actual(scores), out / "predicted.png")
save(weald.plot.residuals(scores), out / "residuals.png")
save(weald.plot.diagnostics(scores), out / "both.png")
