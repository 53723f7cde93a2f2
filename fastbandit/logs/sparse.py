"""Contexts that list only the features an event has, out of a vocabulary that may be large."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from fastbandit.aliases import Codes, Features, Floats
from fastbandit.schema import Schema
from fastbandit_kernels.sparse import spread

BUCKET = "hash|"  # no number's name in Vowpal Wabbit's text can hold a '|'


class Vocabulary:
    """Names of numbers, and of categories' levels as `name=level`; hashed past `max_width`."""

    def __init__(self, names: Sequence[str], max_width: int) -> None:
        self.names, self.max_width = names, max_width
        self.is_hashed = len(names) > max_width
        self._placed: dict[Schema, Codes] = {}

    @cached_property
    def schema(self) -> Schema | None:
        if self.is_hashed or self._is_of_buckets:
            return Schema(dict.fromkeys(_buckets(min(len(self.names), self.max_width)), float))
        features: dict[str, Any] = {}
        for name in sorted(self.names):
            category, equals, level = name.partition("=")
            # A number of the category's name sorts first, and leaves its levels as numbers.
            if equals and features.get(category) is not float:
                features.setdefault(category, []).append(level)
            else:
                features[name] = float
        return Schema(features) if features else None

    def columns_in(self, schema: Schema) -> Codes:
        """Where each name goes among the schema's columns, or -1."""
        if schema not in self._placed:
            wanted = column_labels(schema)
            if self._is_of_buckets and schema != self.schema:
                raise ValueError(
                    f"the log was saved with its features hashed into {len(self.names):,} "
                    "columns, unlike the policy's: build the policy from log.features"
                )
            if wanted == _buckets(schema.width) and not self._is_of_buckets:
                columns = [crc32(name.encode()) % schema.width for name in self.names]
            else:
                column_of = {label: column for column, label in enumerate(wanted)}
                columns = [column_of.get(name, -1) for name in self.names]
            self._placed[schema] = np.array(columns, np.int32)
        return self._placed[schema]

    @cached_property
    def _is_of_buckets(self) -> bool:
        return f"{BUCKET}0" in self.names[:1] and self.names == _buckets(len(self.names))


@dataclass(frozen=True)
class Sparse:
    """Row `i` has `values[j]` for the name `codes[j]`, with `j` from `starts[i]` to `stops[i]`."""

    vocabulary: Vocabulary
    starts: NDArray[np.int64]
    stops: NDArray[np.int64]
    codes: Codes
    values: Floats

    @classmethod
    def from_matrix(cls, matrix: Floats, names: Sequence[str]) -> "Sparse":
        rows, codes = np.nonzero(matrix)
        bounds = np.searchsorted(rows, np.arange(len(matrix) + 1))
        vocabulary = Vocabulary(names, len(names))
        return cls(vocabulary, bounds[:-1], bounds[1:], codes.astype(np.int32), matrix[rows, codes])

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, rows: Any) -> "Sparse":
        return replace(self, starts=self.starts[rows], stops=self.stops[rows])

    @property
    def features(self) -> Features:
        return self.vocabulary.schema.features if self.vocabulary.schema else 0

    def mentions(self, schema: Schema) -> bool:
        """Whether the log names any of the schema's features, if only with the value 0."""
        return bool((self.vocabulary.columns_in(schema) >= 0).any())

    def encode(self, schema: Schema) -> Floats:
        """By name: what the schema lacks is left out, and what the rows lack is 0."""
        columns = self.vocabulary.columns_in(schema)
        return spread(self.starts, self.stops, self.codes, self.values, columns, schema.width)


def column_labels(schema: Schema) -> list[str]:
    """A vocabulary's name for each column of a schema."""
    return [
        name if level is None else f"{name}={level}"
        for name, (_, levels) in schema.fields.items()
        for level in levels or [None]
    ]


def _buckets(width: int) -> list[str]:
    return [f"{BUCKET}{column}" for column in range(width)]
