"""The columns that a model was fitted on, and the encoding of later tables to match them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from .cells import UnsupportedError, object_array
from .column import NUMBER, Column
from .containers import InputTable, check_shape, is_keyed, open_table
from .encoding import ALL_COLUMNS, Encoder, Use, report_unseen
from .matrix import Matrix, canonical, dense
from .names import check_names, column_name, read_names
from .precision import Precision
from .rarity import Rarity

_NO_NOTES = Precision()


class Schema:
    """The names and kinds of a table's columns. Immutable."""

    def __init__(
        self,
        n_features: int,
        names: list[str] | None = None,
        special: dict[int, Column] | None = None,
        columns_with_missing: Sequence[int] = (),
        precision: Precision = _NO_NOTES,
        rarities: dict[int, Rarity] | None = None,
    ) -> None:
        """`special` holds the columns that are not plain numbers, by rising index."""
        self._n_features = n_features
        self._names = names
        self.columns_with_missing = tuple(columns_with_missing)
        """The columns that had missing values at fit. Only the exports care, so equality ignores it."""
        self.precision = precision
        """How the training data stands to float32. Only other libraries care, so equality ignores it too."""
        self.rarities = rarities or {}
        """How rare each column's levels were at fit, where that is known. Equality ignores it too."""
        self._special = special = special or {}
        self._numeric = not special or all(column.is_plain_number for column in special.values())
        self._takes_arrays = self._numeric and names is None

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Schema)
            and self._n_features == other._n_features
            and self._names == other._names
            and self._special == other._special
        )

    def __hash__(self) -> int:
        return hash((self._n_features, *self._special))

    def __repr__(self) -> str:
        return f"Schema({self._n_features}, {self._names!r}, {self._special!r})"

    def with_notes(
        self,
        *,
        columns_with_missing: Iterable[int] | None = None,
        precision: Precision | None = None,
        rarities: dict[int, Rarity] | None = None,
    ) -> "Schema":
        """The same columns, with other notes on the training rows."""
        return Schema(
            self._n_features,
            self._names,
            self._special,
            self.columns_with_missing if columns_with_missing is None else sorted(set(columns_with_missing)),
            self.precision if precision is None else precision,
            self.rarities if rarities is None else rarities,
        )

    @property
    def identifiers(self) -> list[int]:
        """The category columns in which no level repeated at fit."""
        return [index for index in self.unordered if self.rarities.get(index, Rarity()).is_identifier]

    @property
    def n_features(self) -> int:
        """The number of columns."""
        return self._n_features

    @property
    def names(self) -> np.ndarray | None:
        """The column names as a new object array, or None if the table had none."""
        return None if self._names is None else object_array(self._names)

    @cached_property
    def nameless(self) -> "Schema":
        """The same columns, known by position alone."""
        return Schema(self._n_features, None, self._special, rarities=self.rarities)

    @cached_property
    def columns(self) -> Sequence[Column]:
        """Every column, in order."""
        columns = [NUMBER] * self._n_features
        for index, column in self._special.items():
            columns[index] = column
        return tuple(columns)

    @property
    def special_columns(self) -> Mapping[int, Column]:
        """The columns that are not plain numbers, by rising index."""
        return self._special

    @property
    def unordered(self) -> list[int]:
        """The indices of the columns that the core splits into sets of levels."""
        return [index for index, column in self._special.items() if column.kind == "category"]

    @property
    def level_counts(self) -> dict[int, int]:
        """The number of levels of each column that has levels, by index."""
        return {
            index: len(column.labels) for index, column in self._special.items() if column.labels is not None
        }

    @property
    def feature_types(self) -> list[str]:
        """The kind of each column."""
        return [column.kind for column in self.columns]

    @property
    def categories(self) -> list[np.ndarray | None]:
        """The levels of each column, or None where it has none."""
        return [column.levels for column in self.columns]

    def is_encoded(self, X: Any) -> bool:
        """A quick test for the commonest X that the core can take as it is."""
        if type(X) is not np.ndarray or not self._takes_arrays or X.ndim != 2:
            return False
        dtype = X.dtype
        n_rows, n_features = X.shape
        is_float = dtype.char in "fd" and dtype.isnative
        return is_float and n_features == self._n_features and n_rows > 0 and X.flags.aligned

    def plain_numbers(self, table: InputTable) -> Matrix | None:
        """An opened table as the core takes it, if neither it nor these columns hold anything but numbers."""
        if not self._numeric or (numbers := table.numbers()) is None:
            return None
        return canonical(numbers, sparse.csr_array) if sparse.issparse(numbers) else dense(numbers)

    def encode(self, X: Any, *, owner: str, use: Use = ALL_COLUMNS) -> Matrix:
        """X as the core takes it (CSR if sparse). `owner` names the estimator in messages."""
        table = self.open(X, owner)
        if (numbers := self.plain_numbers(table)) is not None:
            return numbers
        if sparse.issparse(table.source):
            index = next(index for index, column in self._special.items() if not column.is_plain_number)
            has_levels = self._special[index].labels is not None
            what = "Categorical features" if has_levels else "Times and huge integers are"
            raise UnsupportedError(
                f"{what} not supported with sparse inputs. {column_name(self._names, index)} was not plain "
                "numbers at fit, so pass a dense array or a data frame."
            )
        matrix, unseen = self._encoder.encode(table, use)
        if unseen:
            report_unseen(unseen, self.columns, self.rarities, self._names, use)
        return matrix

    @cached_property
    def _encoder(self) -> Encoder:
        return Encoder(self.columns, self._names)

    def codes_like(self, other: "Schema") -> bool:
        """Whether the two are equal, but for any levels that a model file left out of either."""
        withheld = {i for one in (self, other) for i, column in one._special.items() if column.withheld}
        mine, theirs = ({i: c for i, c in one._special.items() if i not in withheld} for one in (self, other))
        return (self._n_features, self._names, mine) == (other._n_features, other._names, theirs)

    def withholding(self, uses: Callable[[int], bool]) -> "Schema":
        """The schema without the levels of the columns that a model does not use."""
        unused = {index for index in self.level_counts if not uses(index)}
        special = {
            i: column.without_levels() if i in unused else column for i, column in self._special.items()
        }
        return Schema(
            self._n_features, self._names, special, self.columns_with_missing, self.precision, self.rarities
        )

    def open(self, X: Any, owner: str) -> InputTable:
        """X as a table of these columns, in this order."""
        if self._names is None and is_keyed(X):
            raise ValueError(
                f"X is matched by name when it is a dict or a list of dicts, but {owner} was fitted without "
                "feature names. Pass a list of rows, or fit on a data frame."
            )
        table = open_table(X, names=self._names)
        check_shape(table, owner)
        if table.labels != self._names:
            given = read_names(table.labels)
            check_names(self._names, given, owner)
            if self._names is not None and given not in (None, self._names):
                table = table.select(self._names)
        if table.shape[1] != self._n_features:
            raise ValueError(
                f"X has {table.shape[1]} features, but {owner} is expecting {self._n_features} features "
                "as input."
            )
        return table
