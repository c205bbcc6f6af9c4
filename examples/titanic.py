"""From one rule to boosting, on who survived the Titanic.

FILE is the training file of Kaggle's Titanic competition. Without it, the passengers are generated.
"""

import numpy as np
from common import arguments, heading, pair, passengers, save
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import weald

file, out = arguments(__doc__)
table = weald.read_table(file or passengers(out / "passengers.csv"))
table = table[["Survived", "Pclass", "Sex", "Age", "SibSp", "Parch", "Fare", "Embarked"]]
train, valid = weald.split(table, size=0.25, stratify="Survived")

heading("Score one split by hand, then every column's best split")
sides = train.groupby(train["Sex"] == "female")["Survived"]
left = sum(len(side) * weald.gini_impurity(side.value_counts()) for _, side in sides) / len(train)
print(
    f"Splitting on Sex takes Gini from {weald.gini_impurity(train['Survived'].value_counts()):.3f} to {left:.3f}."
)
print(weald.OneRClassifier().fit(train, "Survived").scores_)

heading("Trees of 2, 3 and 4 leaves")
for leaves in (2, 3, 4):
    tree = weald.DecisionTreeClassifier(max_leaf_nodes=leaves).fit(train, "Survived")
    print(f"{leaves} leaves: held-out accuracy {tree.score(valid):.1%}")
print(weald.explain.rules(tree))
save(weald.plot.tree(tree), out / "tree.png")

heading("A forest")
forest = weald.RandomForestClassifier(100, random_state=0).fit(train, "Survived")
print(f"Error out of bag {1 - forest.oob_score_:.1%}, and on held-out rows {1 - forest.score(valid):.1%}")
save(weald.plot.importance(weald.explain.importance(forest, method="impurity")), out / "gini.png")

heading("SHAP values of every passenger, and of one")
shap = weald.explain.shap_values(forest, valid)
print(shap.reasons(row=0))
save(shap.plot(), out / "shap.png")
save(shap.plot(row=0), out / "shap-one.png")

heading("Partial dependence, for any model")
# The raw averages climb steeply with the fare, because expensive tickets are first class.
linear = make_pipeline(weald.TableEncoder(fill_gaps=True), LogisticRegression(max_iter=1000))
linear.fit(train.drop(columns="Survived"), train["Survived"])
axes = pair()
for ax, (name, model) in zip(axes, {"Forest": forest, "Logistic regression": linear}.items(), strict=True):
    weald.plot.partial_dependence(model, train, "Fare", "Survived", ax=ax).set_title(name, loc="left")
save(axes, out / "dependence.png")

heading("Boosting by hand: a sum of small trees, each fitted to the residuals")
features, total = train.drop(columns="Survived"), np.zeros(len(train))
for stage in range(1, 6):
    small = weald.DecisionTreeRegressor(max_leaf_nodes=4).fit(features, train["Survived"] - total)
    total += small.predict(features)
    print(
        f"after tree {stage}: squared error {np.mean((train['Survived'] - total) ** 2):.4f} on training rows"
    )

heading("Bagging levels off. Boosting, if nothing stops it, goes on to overfit")
bagging = weald.RandomForestClassifier(200, min_samples_leaf=5, max_features="sqrt", refine=False)
boosting = weald.GradientBoostingClassifier(n_estimators=200, learning_rate=0.3, early_stopping=False)
axes = pair(sharey=True)
for ax, (name, model) in zip(axes, {"Bagging": bagging, "Boosting": boosting}.items(), strict=True):
    model.set_params(random_state=0).fit(train, "Survived")
    weald.plot.score_by_trees(model, valid, metric="brier", ax=ax).set_title(name, loc="left")
save(axes, out / "bagging-and-boosting.png")
booster = weald.GradientBoostingClassifier(random_state=0).fit(train, "Survived")
print(f"By default it stops itself: {booster.n_estimators_} trees, error {1 - booster.score(valid):.1%}")
