"""Months as text, dates as labels, and slips whose message must name the cause."""

import re
from datetime import date, datetime

import numpy as np
import pandas as pd
import pytest

import quickwood as qw

X = np.arange(60.0)[:, None]
STEP = (X[:, 0] >= 37).astype(int)
DAYS = np.array(["2024-01-01", "2024-01-02"], "M8[D]")
MONTHS = pd.period_range("2019-01", periods=60, freq="M")


@pytest.mark.parametrize("form", ["%Y-%m", "%Y/%m", "%m/%Y", "%b %Y", "%B %Y", "%b-%y", "%YM%m", "%YQ%q"])
def test_many_months_as_text_are_refused_and_a_few_are_levels(form):
    text = list(MONTHS.strftime(form))
    with pytest.raises(ValueError, match=r"'month' holds dates.*to_datetime"):
        qw.DecisionTreeClassifier().fit({"month": text}, STEP)
    few = qw.DecisionTreeClassifier().fit({"month": text[:12]}, STEP[:12])
    listed = qw.DecisionTreeClassifier(categorical_features=["month"]).fit({"month": text}, STEP)
    assert few.feature_types_ == listed.feature_types_ == ["category"]


def test_seasons_are_not_taken_for_months():
    seasons = [f"{year}-{(year + 1) % 100:02}" for year in range(1965, 2025)]
    assert qw.DecisionTreeClassifier().fit({"season": seasons}, STEP).feature_types_ == ["category"]


@pytest.mark.parametrize("unit", ["D", "s", "ns"])
@pytest.mark.parametrize("key", [DAYS[1], date(2024, 1, 2), datetime(2024, 1, 2), pd.Timestamp("2024-01-02")])
def test_a_date_finds_its_class_in_any_type_and_unit(unit, key):
    y = DAYS.astype(f"M8[{unit}]")[[0, 1]]
    tree = qw.DecisionTreeClassifier(class_weight={key: 3}).fit([[0], [0]], y)
    assert tree.predict_proba([[0]]).tolist() == [[0.25, 0.75]]


def test_date_classes_may_change_unit_after_the_first_fit():
    y, later = DAYS[STEP], DAYS.astype("M8[ns]")[STEP]
    assert qw.DecisionTreeClassifier().fit(X, y).prune(X, later).get_n_leaves() == 2
    forest = qw.RandomForestClassifier(1, bootstrap=False, warm_start=True).fit(X, y)
    assert (forest.set_params(n_estimators=2).fit(X, later).predict(X) == y).all()


def test_folds_may_be_labelled_by_dates_but_not_by_missing_values():
    def errors(cv):
        tree = qw.DecisionTreeRegressor(ccp_alpha="cv", cv=cv, random_state=0).fit(X, np.sin(X[:, 0] / 9))
        return tree.pruning_table_.cv_error.tolist()

    numbers = np.arange(60) % 2
    assert errors(pd.Series(DAYS[numbers])) == errors(numbers)
    with pytest.raises(ValueError, match="cv contains NaN or missing values in 1 row"):
        errors([*numbers[1:], np.nan])


def test_a_constraint_on_a_category_names_the_column():
    table = {"age": X[:, 0], "plan": ["a", "b", "c"] * 20}
    with pytest.raises(ValueError, match=r"is -1 for column 'plan'.*ordered category"):
        qw.RandomForestClassifier(monotonic_cst=[1, -1]).fit(table, STEP)


@pytest.mark.parametrize("name", ["y", "sample_weight", "groups"])
def test_a_name_in_place_of_a_column_is_explained(name):
    with pytest.raises(ValueError, match=f"{name} should be a 1d array.*not its name"):
        qw.RandomForestClassifier().fit(X, **{"y": STEP, name: "tenure"})


def test_classes_are_named_by_label():
    text = qw.export_text(qw.DecisionTreeClassifier().fit(X, STEP), class_names={1: "churned"})
    assert "churned" in text


@pytest.mark.parametrize(
    ("first", "last", "step"),
    [
        ("2021", "2024", "MS"),
        ("2021", "2024", "ME"),
        ("2001", "2026", "MS"),
        ("2021", "2022", "D"),
        ("2013", "2024", "YE"),
    ],
)
def test_dates_that_start_with_a_short_year_are_not_read_with_the_day_first(first, last, step):
    text = list(pd.date_range(first, last, freq=step).strftime("%y-%m-%d"))
    with pytest.raises(ValueError, match="could have the year first or last"):
        qw.DecisionTreeRegressor().fit({"day": text}, range(len(text)))


def test_dates_that_end_with_a_short_year_are_read():
    days, y = pd.date_range("2021", periods=60, freq="11D"), X[:, 0]
    tree = qw.DecisionTreeRegressor().fit({"day": list(days.strftime("%d/%m/%y"))}, y)
    assert (tree.predict({"day": days}) == y).all()


@pytest.mark.parametrize("form", ["%I %p", "%I%p", "1 %b", "%d %B"])
def test_hours_and_days_of_the_year_are_not_numbers_with_units(form):
    text = [cell.lstrip("0") for cell in pd.date_range("2021", periods=60, freq="25h").strftime(form)]
    assert qw.DecisionTreeClassifier().fit({"when": text * 2}, [*STEP] * 2).feature_types_ == ["category"]


@pytest.mark.parametrize(
    "cells", [["-1,200", "2,500"], ["(1,200)", "2,500"], ["(€1,200)", "€2,500"], ["-1.200 €", "2.500 €"]]
)
def test_the_advice_for_a_doubtful_decimal_mark_works(cells):
    with pytest.raises(ValueError, match="could be") as caught:
        qw.DecisionTreeRegressor().fit({"x": cells}, [0, 1])
    advice = re.search(r"separates thousands, or (.*) if it is the decimal mark", str(caught.value))[1]
    fixed = eval(f"cells{advice}", {"cells": pd.Series(cells)})
    assert qw.DecisionTreeRegressor().fit({"x": fixed}, [0, 1]).tree_.threshold[0] == pytest.approx(0.65)
