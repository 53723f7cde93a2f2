"""Ways to find a context's neighbours among those seen so far."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastbandit.aliases import Floats
from fastbandit.compat.mabwiser.policies import NeighborhoodPolicy

DISTANCE_CELLS = 1 << 20
FEW_CELLS = 20_000  # below this, screening costs more than it saves


class Pile:
    """An array that grows by rows, without being copied each time."""

    def __init__(self, rows: NDArray[Any]) -> None:
        self._room = self.rows = rows.copy()

    def extend(self, more: NDArray[Any]) -> None:
        start, stop = len(self.rows), len(self.rows) + len(more)
        if stop > len(self._room):
            self._room = np.empty((2 * stop, *more.shape[1:]), self.rows.dtype)
            self._room[:start] = self.rows
        self._room[start:stop], self.rows = more, self._room[:stop]

    def __reduce__(self) -> tuple[Any, ...]:
        return Pile, (self.rows,)


class Distances:
    """Radius and KNearest. SciPy's distances decide; for Euclidean ones, a 32-bit matrix product
    first rules out the rows that are clearly too far."""

    def __init__(self, policy: NeighborhoodPolicy.Radius | NeighborhoodPolicy.KNearest) -> None:
        self.policy = policy
        self.screen: Pile | None = None

    def neighbours(self, known: Floats, queries: Floats) -> Iterator[NDArray[np.int64]]:
        from scipy.spatial.distance import cdist

        metric, k = self.policy.metric, getattr(self.policy, "k", 0)
        screens = metric in ("euclidean", "sqeuclidean") and known.size > FEW_CELLS
        # These two take their scales from all the rows that they are given.
        step = (
            1
            if metric in ("seuclidean", "mahalanobis")
            else max(DISTANCE_CELLS // max(len(known), 1), 1)
        )
        for block in (queries[start : start + step] for start in range(0, len(queries), step)):
            if not screens:
                yield from map(self._nearest, cdist(block, known, metric))
                continue
            for x, rows in zip(block, self._candidates(known, block), strict=True):
                distances = cdist(x[None], known.take(rows, 0), metric)[0]
                near = self._nearest(distances)
                if k and np.count_nonzero(distances <= distances[near].max()) > k:
                    yield self._nearest(
                        cdist(x[None], known, metric)[0]
                    )  # a tie: as MABWiser splits it
                else:
                    yield rows[near]

    def _nearest(self, distances: Floats) -> NDArray[np.int64]:
        if isinstance(self.policy, NeighborhoodPolicy.Radius):
            return (distances <= self.policy.radius).nonzero()[0]
        return distances.argpartition(self.policy.k - 1)[: self.policy.k]

    def _candidates(self, known: Floats, block: Floats) -> Iterator[NDArray[np.int64]]:
        """For a known row a and a query x, both centred, |a - x|² - |x|² = (a, |a|²)·(-2x, 1)."""
        if self.screen is None:
            self.centre, self.unit, self.reach = (
                known[::16].mean(0),
                float(np.ptp(known[::16], axis=0).max()) or 1,
                0.0,
            )
            self.screen = Pile(np.empty((0, known.shape[1] + 1), np.float32))
        if len(new := (known[len(self.screen.rows) :] - self.centre) / self.unit):
            sizes = np.einsum("ij,ij->i", new, new)
            self.reach = max(self.reach, sizes.max())
            self.screen.extend(np.column_stack([new, np.minimum(sizes, 1e30)]))
        x = (block - self.centre) / self.unit
        sizes = np.einsum("ij,ij->i", x, x)
        if max(self.reach, sizes.max()) > 1e30:
            yield from (np.arange(len(known)) for _ in block)
            return
        rough = np.column_stack([-2 * x, np.ones(len(x))]).astype(np.float32) @ self.screen.rows.T
        errors = (known.shape[1] + 4) * 3e-7 * (self.reach + sizes)
        for line, size, error in zip(rough, sizes.tolist(), errors.tolist(), strict=True):
            if isinstance(self.policy, NeighborhoodPolicy.Radius):
                power = 2 if self.policy.metric == "euclidean" else 1
                limit = (
                    min(min(self.policy.radius, 1e100) ** power / self.unit**2, 1e37) * (1 + 1e-6)
                    - size
                )
            else:
                limit = float(np.partition(line, self.policy.k - 1)[self.policy.k - 1])
            yield (line <= limit + 2 * error).nonzero()[0]


class Hashes:
    """LSHNearest: rows on the same sides of all the planes of any one table."""

    def __init__(
        self, policy: NeighborhoodPolicy.LSHNearest, width: int, rng: np.random.Generator
    ) -> None:
        self.planes = rng.standard_normal((policy.n_tables, width, policy.n_dimensions))
        self.tables = [Pile(codes) for codes in self._codes(np.empty((0, width)))]

    def _codes(self, contexts: Floats) -> NDArray[Any]:
        """(tables, rows), each as the fewest bytes that hold its bits."""
        packed = np.packbits(contexts @ self.planes > 0, axis=-1)
        size = packed.shape[-1]
        room = np.zeros((*packed.shape[:-1], 1 << (size - 1).bit_length()), np.uint8)
        room[..., :size] = packed
        return room.view(f"{'u' if size <= 8 else 'V'}{room.shape[-1]}")[..., 0]

    def add(self, contexts: Floats) -> None:
        for table, codes in zip(self.tables, self._codes(contexts), strict=True):
            table.extend(codes)

    def neighbours(self, known: Floats, queries: Floats) -> Iterator[NDArray[np.int64]]:
        first, *others = (table.rows for table in self.tables)
        for code, *more in self._codes(queries).T:
            is_near = first == code
            for rows, code in zip(others, more, strict=True):
                is_near |= rows == code
            yield is_near.nonzero()[0]
