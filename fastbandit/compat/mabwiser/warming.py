"""Which trained arm a cold one should start from."""

from typing import Any

import numpy as np

FAR = 999_999.0


def warm_sources(
    features: dict[Any, Any], cold: list[Any], trained: list[Any], quantile: float
) -> dict[Any, Any]:
    """The nearest by cosine distance, if within that quantile of all arms' nearest distances."""
    from scipy.spatial.distance import cdist

    if not cold or not trained:
        return {}
    vectors, row = (
        np.array(list(features.values()), float),
        {a: i for i, a in enumerate(features)},
    )
    distances = np.nan_to_num(cdist(vectors, vectors, "cosine"), copy=False, nan=FAR)
    np.fill_diagonal(distances, FAR)
    nearest = distances.min(1)
    if not (nearest < FAR).any():
        return {}
    limit = np.quantile(nearest[nearest < FAR], quantile)
    among = distances[np.ix_([row[arm] for arm in cold], [row[arm] for arm in trained])]
    found = zip(cold, among.argmin(1), among.min(1), strict=True)
    return {arm: trained[source] for arm, source, distance in found if distance <= limit}
