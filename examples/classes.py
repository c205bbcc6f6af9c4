"""Trees, entropy and classes: from one bit of information to a forest that reads digits.

FILE is MNIST as one table: 784 pixels and `label`, with the 10,000 test rows last. Without it, the digits
are scikit-learn's small ones. Iris and the breast cancer table come with scikit-learn too.
"""

from common import arguments, heading, pair, save
from sklearn.datasets import load_breast_cancer, load_digits, load_iris, make_blobs
from sklearn.model_selection import train_test_split

import weald

file, out = arguments(__doc__)


def accuracies(name, model, train, test):
    print(f"{name:34} train {model.score(train):7.2%}   test {model.score(test):7.2%}")


heading("Information and impurity")
print(f"An event of chance 1/8 tells {weald.information(1 / 8):.0f} bits.")
for shares in ([0.5, 0.5], [0.9, 0.1], [1, 0]):
    print(f"{shares!s:10}  entropy {weald.entropy(shares):.3f}   Gini {weald.gini_impurity(shares):.3f}")
print(
    f"Taking a 90% coin for a fair one costs {weald.cross_entropy([0.9, 0.1], [0.5, 0.5]):.3f} bits a toss."
)

heading("Entropy trees on iris")
flowers = load_iris(as_frame=True)
iris = flowers.data.assign(species=flowers.target_names[flowers.target])
train, test = train_test_split(iris, test_size=0.3, random_state=42)
for depth in (1, 2, 3):
    tree = weald.DecisionTreeClassifier(criterion="entropy", max_depth=depth, random_state=42)
    accuracies(f"depth {depth}", tree.fit(train, "species"), train, test)
save(weald.plot.tree(tree), out / "iris-tree.png")
save(weald.plot.pca(iris, "species"), out / "iris-pca.png")

heading("Breast cancer: one tree, bagged trees and a forest")
tumours = load_breast_cancer(as_frame=True)
cancer = tumours.data.assign(diagnosis=tumours.target_names[tumours.target])
train, test = train_test_split(cancer, test_size=0.4, random_state=42)
curve = weald.plot.score_by_parameter(tree, "max_depth", range(1, 11), train, "diagnosis", valid=test)
save(curve, out / "depth.png")

plain = {"criterion": "entropy", "max_features": "sqrt", "min_samples_leaf": 1, "bootstrap": True}
plain |= {"n_estimators": 1000, "refine": False, "random_state": 42}
for voting in ("hard", "soft"):
    bagged = weald.RandomForestClassifier(**plain, max_depth=5, voting=voting).fit(train, "diagnosis")
    accuracies(f"1,000 trees, depth 5, {voting} votes", bagged, train, test)
forest = weald.RandomForestClassifier(**plain, max_depth=10).fit(train, "diagnosis")
accuracies("1,000 trees, depth 10", forest, train, test)
save(weald.plot.confusion(forest, test), out / "confusion.png")
save(weald.plot.importance(forest, test, top=10), out / "importance.png")

# A split compares one column with a number, so a ratio has to be a column of its own.
cancer["radius ratio"] = cancer["worst radius"] / cancer["mean radius"]
cancer["texture ratio"] = cancer["worst texture"] / cancer["mean texture"]
train, test = cancer.loc[train.index], cancer.loc[test.index]
accuracies("the same, with two ratios", forest.fit(train, "diagnosis"), train, test)

heading("The boundaries of a tree and of a forest")
points, blob = make_blobs(300, centers=4, random_state=0)
axes = pair()
for ax, model in zip(axes, (weald.DecisionTreeClassifier, weald.RandomForestClassifier), strict=True):
    weald.plot.boundaries(model(random_state=0).fit(points, blob), points, blob, ax=ax)
save(axes, out / "boundaries.png")

heading("MNIST" if file else "Digits of 8 by 8 pixels")
digits = (
    weald.read_table(file) if file else load_digits(as_frame=True).frame.rename(columns={"target": "label"})
)
train, test = train_test_split(digits, test_size=len(digits) // 7, shuffle=False)
forest = weald.RandomForestClassifier(100, random_state=42).fit(train, "label")
accuracies("100 trees", forest, train, test)
save(weald.plot.pca(test, "label", scale=False), out / "digits-pca.png")
