"""Wide & Deep: a network that generalises, beside a linear model that memorises exceptions."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import combinations
from typing import Any, Unpack

from fastbandit.aliases import Features
from fastbandit.neural.base import Device, Layers
from fastbandit.neural.mlp import OnlinePolicy, Shape, Trainer
from fastbandit.policies.base import Options, Setting
from fastbandit.schema import Schema
from fastbandit.settings import flag, number, whole_number
from fastbandit_kernels.agents import Agent, softmax
from fastbandit_kernels.network import Network
from fastbandit_kernels.wide import Crosses, WideTrunk

MAX_CROSSES = 4096
MAX_BUCKETS = 1 << 20
MAX_EMBEDDING = 64


class WideDeepBandit(OnlinePolicy):
    """An arm's utility is `sigmoid(wide·[x, hashed crosses] + deep(embeddings, numbers) + b)`.

    `crosses` lists the categories to cross, such as `[("city", "brand")]`; by default, every pair.
    It explores and learns as `MLPBandit` does. Cheng et al. (2016), "Wide & Deep learning for
    recommender systems".

    >>> policy = WideDeepBandit({"city": ["oslo", "rome"], "day": ["work", "rest"]}, seed=0)
    >>> users = [{"city": c, "day": d} for c in ("oslo", "rome") for d in ("work", "rest")]
    >>> policy.update_batch(["a"] * 400, [1, 0, 0, 1] * 100, users * 100)
    >>> [round(policy.scores(user)["a"].mean) for user in users]
    [1, 0, 0, 1]
    """

    wide = Setting()
    deep = Setting()
    embedding = Setting()
    crosses = Setting()
    buckets = Setting()

    def __init__(
        self,
        features: Features,
        *,
        wide: bool = True,
        deep: bool = True,
        hidden: Layers = 31,
        embedding: int = 4,
        crosses: Iterable[Iterable[str]] | None = None,
        buckets: int = 16_384,
        temperature: float = 0.001,
        learning_rate: float = 0.15,
        optimism: float = 0.7,
        device: Device = "cpu",
        **options: Unpack[Options],
    ) -> None:
        if not (flag("wide", wide) | flag("deep", deep)):
            raise ValueError("expected wide or deep to be True, got both False")
        settings = {
            "wide": bool(wide),
            "deep": bool(deep),
            "embedding": whole_number("embedding", embedding, 1, MAX_EMBEDDING),
            "crosses": None if crosses is None else _checked(crosses, _spans(Schema(features))),
            "buckets": whole_number("buckets", buckets, 1, MAX_BUCKETS),
            "temperature": number("temperature", temperature, 0, math.inf),
            "learning_rate": number("learning_rate", learning_rate, 1e-9, 10),
            "optimism": number("optimism", optimism, 0, 1e6),
        }
        super().__init__(features, hidden, device, settings, **options)

    def _build_agent(self) -> Agent:
        schema = Schema(self._settings["features"])
        named = _spans(schema)
        spans, crosses = tuple(named.values()), self._crosses_among(list(named))
        numbers = schema.width - sum(levels for _, levels in spans)
        sizes = (self.embedding * len(spans) + numbers, *self.hidden) if self.deep else (0,)
        shape = WideShape(sizes, len(crosses), schema.width, spans, self.embedding, self.wide)
        dials = self.temperature, 1, 1, self.learning_rate, self.optimism
        network = Network(
            Trainer(self._device, shape, "cross_entropy", *dials),
            WideTrunk(sizes, schema.width, spans, self.embedding, self.wide),
            Crosses(spans, crosses, self.buckets) if crosses else None,
        )
        return softmax(network, self.temperature)

    def _crosses_among(self, names: list[str]) -> list[tuple[int, ...]]:
        if not self.wide:
            return []
        if self.crosses is not None:
            return [tuple(map(names.index, cross)) for cross in self.crosses]
        if (pairs := math.comb(len(names), 2)) > MAX_CROSSES:
            raise ValueError(
                f"{len(names)} categories make {pairs:,} pairs, and the limit is {MAX_CROSSES:,}: "
                "list the crosses that matter"
            )
        return list(combinations(range(len(names)), 2))


@dataclass(frozen=True)
class WideShape(Shape):
    """As the compiled WideTrunk lays it out."""

    width: int = 0
    spans: tuple[tuple[int, int], ...] = ()
    embedding: int = 0
    wide: bool = False

    least_slope = 0.2

    @property
    def units(self) -> int:
        return super().units + self.width * self.wide

    @property
    def cross_value(self) -> float:
        """An event moves all its crosses, and together they may move only so far."""
        return 4 / math.sqrt(max(self.crossed, 3))

    @property
    def embedded(self) -> int:
        return self.embedding * sum(levels for _, levels in self.spans) * (len(self.sizes) > 1)

    def last_layer(self, weights: Any, x: Any) -> Any:
        from fastbandit.deep.wide_layers import wide_and_deep

        return wide_and_deep(self, weights, x)


def _spans(schema: Schema) -> dict[str, tuple[int, int]]:
    return {name: (at, len(levels)) for name, (at, levels) in schema.fields.items() if levels}


def _checked(crosses: Any, categories: dict[str, Any]) -> tuple[tuple[str, ...], ...]:
    example = "such as [('city', 'brand')]"
    if not isinstance(crosses, list | tuple) or not all(
        isinstance(cross, list | tuple) for cross in crosses
    ):
        raise TypeError(f"crosses must list tuples of names, {example}, got {crosses!r:.60}")
    whole_number("the number of crosses", len(crosses), 0, MAX_CROSSES)
    for cross in crosses:
        if unknown := [name for name in cross if str(name) != name or name not in categories]:
            raise ValueError(
                f"crosses join the schema's categories, {list(categories)!r:.200}, "
                f"got {unknown[0]!r:.60}"
            )
        if not 2 <= len(set(cross)) == len(cross):
            raise ValueError(f"a cross joins two or more distinct categories, got {cross!r:.200}")
    return tuple(map(tuple, crosses))
