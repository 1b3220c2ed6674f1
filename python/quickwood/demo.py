"""`python -m quickwood.demo`: a forest on the customer churn table that ships with the package."""

import time

from sklearn.model_selection import train_test_split

from . import RandomForestClassifier, __version__
from .datasets import load_churn

_TREES = 500
_TOP_FEATURES = 8
_BAR_WIDTH = 30


def main() -> None:
    """Fit, score, and print what the forest found."""
    X, y = load_churn(return_X_y=True)
    X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=0)
    forest = RandomForestClassifier(_TREES, oob_score=True, random_state=0)

    start = time.perf_counter()
    forest.fit(X_train, y_train)
    fitted = time.perf_counter()
    predicted = forest.predict(X_test)
    done = time.perf_counter()

    n_text = forest.feature_types_.count("category")
    print(f"quickwood {__version__}: which telephone customers will leave?")
    print(f"{len(X):,} rows and {forest.n_features_in_} columns, {n_text} of them text, used as they are.\n")
    print(f"Fitted {_TREES} trees on {len(X_train):,} rows in {1000 * (fitted - start):,.0f} ms")
    print(f"Predicted {len(X_test):,} held-out rows in {1000 * (done - fitted):,.0f} ms\n")
    print(f"Out-of-bag accuracy  {forest.oob_score_:.1%}")
    print(f"Test accuracy        {(predicted == y_test).mean():.1%}")
    print(f"Guessing that no one leaves scores {(y_test == 'no').mean():.1%}\n")
    print("Top features, by their share of the fall in impurity:")
    shares = forest.feature_importances_
    for index in shares.argsort()[::-1][:_TOP_FEATURES]:
        bar = "#" * round(_BAR_WIDTH * shares[index] / shares.max())
        print(f"  {forest.feature_names_in_[index]:<30} {shares[index]:5.1%}  {bar}")


if __name__ == "__main__":
    main()
