"""What every policy shares. The per-call methods are compiled, in `SlateEntry`."""

import copy
import copyreg
import os
from collections.abc import Iterable, Mapping
from typing import Any, Literal, NamedTuple, Self, TypedDict, Unpack

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastbandit.aliases import Arm, Codes, Features, Floats, Table
from fastbandit.columns import Coded, column_names, number_column, take_columns, trimmed
from fastbandit.lists import Lists, candidate_lists
from fastbandit.schema import Schema
from fastbandit.settings import number, random_key
from fastbandit_kernels.agents import Agent
from fastbandit_kernels.codes import arm_array, as_arms, code_arms
from fastbandit_kernels.encoder import Encoder
from fastbandit_kernels.slates import SlateEntry
from fastbandit_kernels.store import MAX_MODEL_BYTES
from fastbandit_kernels.training_sample import TrainingSample

STATE_FORMAT = 1
_REBUILT = ("_schema", "_arm_schema")


class Score(NamedTuple):
    """An arm's estimated reward, and the allowance for not knowing it well."""

    mean: float
    bonus: float


class Options(TypedDict, total=False):
    """The settings that every policy takes."""

    arms: Iterable[Arm] | None
    epsilon: float
    ties: Literal["random", "first"]
    seed: int | None


class FadingOptions(Options, total=False):
    half_life: float | None


class Setting:
    """A read-only view of one of a policy's settings."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, policy: "Policy | None", owner: type) -> Any:
        return self if policy is None else copy.copy(policy._settings.get(self.name))

    def __set__(self, policy: "Policy", value: object) -> None:
        raise AttributeError(f"{self.name} is fixed when a policy is built")


class Policy(SlateEntry):
    """Chooses arms and learns from rewards. Every method is safe from many threads.

    With `arms`, the set is closed: an unknown id raises until `add_arms`. Without it, an unseen
    candidate is a cold arm. `epsilon` mixes in uniform exploration. `ties` splits equal scores
    evenly, or gives them to the "first" candidate. An integer `seed` repeats exactly.
    """

    epsilon = Setting()
    ties = Setting()

    def __init__(
        self,
        settings: dict[str, Any],
        /,
        *,
        arms: Iterable[Arm] | None = None,
        epsilon: float = 0.0,
        ties: Literal["random", "first"] = "random",
        seed: int | None = None,
    ) -> None:
        if ties not in ("random", "first"):
            raise ValueError(f"ties must be 'random' or 'first', got {ties!r}")
        known = as_arms(() if arms is None else arms, "arms")
        if len(set(known)) < len(known):
            raise ValueError(f"arms must be distinct, got {known!r:.200}")
        self._settings = {**settings, "epsilon": number("epsilon", epsilon, 0, 1), "ties": ties}
        self._closed = arms is not None
        self._assemble(seed)
        self.add_arms(arms if isinstance(arms, Mapping) else known)

    def _build_agent(self) -> Agent:
        """The compiled estimator and way of exploring that `_settings` describe."""
        raise TypeError("Policy is a base class: use LinUCB, Thompson or another policy")

    def _own_priors(self) -> dict[Arm, int]:
        """The estimator's slot for each arm that has a prior of its own."""
        return {}

    def _schema_of(self, setting: Literal["features", "arm_features"]) -> Schema | None:
        return Schema(self._settings[setting]) if setting in self._settings else None

    def _new_agent(self) -> Agent:
        agent = self._build_agent()
        agent.epsilon = self._settings["epsilon"]
        agent.first_tie = self._settings["ties"] == "first"
        return agent

    def _assemble(self, seed: int | None) -> None:
        self._schema = schema = self._schema_of("features")
        self._arm_schema = self._schema_of("arm_features")
        encoder = Encoder(schema.width, schema.fields) if schema else None
        has_item_features = self._arm_schema is not None
        self._start(self._new_agent(), encoder, self._own_priors(), self._closed, has_item_features)
        self._reseed(seed)

    @property
    def features(self) -> Features | None:
        """The width or schema of a context; None for a policy that ignores contexts."""
        return self._schema.features if self._schema else None

    def add_arms(self, arms: Iterable[Arm] | Mapping[Any, Any]) -> None:
        """Makes these arms known. Those known already keep what they have learnt.

        A dict gives each arm its features, for a policy that uses them.
        """
        if isinstance(arms, Mapping) and self._arm_schema:
            self._describe(*self._descriptions(arms))
        else:
            self._add(as_arms(arms, "arms"))

    def _descriptions(self, arms: Mapping[Any, Any]) -> tuple[tuple[Arm, ...], Floats]:
        assert self._arm_schema is not None
        encoder = Encoder(self._arm_schema.width, self._arm_schema.fields)
        ids, rows = as_arms(arms, "arms"), np.empty((len(arms), self._arm_schema.width))
        for arm, features, row in zip(ids, arms.values(), rows, strict=True):
            try:
                encoder.fill(features, row)
            except (TypeError, ValueError) as error:
                raise type(error)(f"in the features of arm {arm!r:.60}: {error}") from None
        return ids, rows

    def scores(self, x: Any = None, candidates: Iterable[Arm] | None = None) -> dict[Arm, Score]:
        """Each candidate's Score. It leaves the random state alone."""
        return self._scores(x, candidates, Score)

    def select_batch(
        self,
        X: Table,
        candidates: Iterable[Arm] | Iterable[Iterable[Arm]] | None = None,
    ) -> NDArray[Any]:
        """What `select` would give for each row of X, from one list of candidates or one a row."""
        lists = candidate_lists(candidates, self._arm_schema is not None)
        if isinstance(lists, Lists):
            return self._select_among(self._encode(X, len(lists.codes)), lists)
        if X is None and self._schema is None:
            raise TypeError("X must have a row for each decision, got None")
        arms, places = self._select_rows(self._encode(X, 0), lists)
        if len(arms) > len(places):
            return arm_array([arms[place] for place in places.tolist()])
        return arm_array(arms)[places]

    def update_batch(
        self,
        arms: Iterable[Arm] | ArrayLike,
        rewards: ArrayLike,
        X: Table | None = None,
        *,
        weights: ArrayLike | None = None,
    ) -> None:
        """Learns every row or, on an error or an interrupt, none."""
        distinct, which = code_arms(arms, "arms")
        values = number_column(rewards, "rewards")
        times = None if weights is None else number_column(weights, "weights")
        contexts = self._encode(X if self._schema else None, len(which))
        for name, column in ("rewards", values), ("weights", times), ("X", contexts):
            if column is not None and len(column) != len(which):
                raise ValueError(f"got {len(which)} arms but {len(column)} rows of {name}")
        if times is not None and (times < 0).any():
            raise ValueError(f"weights[{times.argmin()}] must be at least 0, got {times.min()}")
        self._update_rows(distinct, which, values, contexts, times)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes everything learnt, and the random state, to one file for `fastbandit.load`."""
        from fastbandit.saving import save

        save(self, path)

    def _select_among(self, contexts: Floats, lists: Lists) -> NDArray[Any]:
        arms, members, offsets = tuple(lists.members.levels), lists.members.codes, lists.offsets
        if len(lists.codes) != len(contexts):
            raise ValueError(
                f"got {len(contexts)} rows of X but {len(lists.codes)} candidate lists"
            )
        lists.require_choices()
        places = self._select_rows(contexts, arms, (members, offsets, lists.codes))[1]
        chosen = trimmed(Coded(arms, members.take(offsets.take(lists.codes) + places)))
        return arm_array(chosen.levels)[chosen.codes]

    def _context(self, x: Any) -> Floats:
        assert self._schema is not None
        Encoder(self._schema.width, self._schema.fields).fill(
            x, row := np.empty(self._schema.width)
        )
        return row

    def _encode(self, table: Table | None, rows: int) -> Floats:
        if self._schema is None:
            return np.empty((rows if table is None else _row_count(table), 0))
        if table is None:
            raise TypeError(f"X must hold contexts of {self._schema.width} numbers, got None")
        return self._schema.encode(table)

    def __getstate__(self) -> dict[str, Any]:
        attributes = {name: value for name, value in vars(self).items() if name not in _REBUILT}
        return {"format": STATE_FORMAT, "attributes": attributes, **self._export()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["format"] > STATE_FORMAT:
            raise ValueError("this policy was saved by a newer fastbandit: upgrade to load it")
        vars(self).update(state["attributes"])
        self._assemble(None)
        self._import(completed(state), False)

    def _reseed(self, seed: int | None = None) -> None:
        self._seed(random_key(seed), seed is not None)

    def _design(self) -> tuple[Any, ...]:
        """Equal for policies that differ only in what they have learnt and in their seeds."""
        return type(self), self._settings, self._schema, self._closed

    def _comparable(
        self, states: list[dict[str, Any]], base: dict[str, Any]
    ) -> list[dict[str, Any]]:
        """These exported states and then their base, in a form whose records can be added up."""
        return [*states, base]

    def _is_continued_by(self, saved: "Policy") -> bool:
        """Whether a program that starts a service with this policy may go on from a saved one."""
        return self._design() == saved._design()

    @property
    def _merges_exactly(self) -> bool:
        """Whether the order of its events leaves no trace."""
        return not self._estimator.is_unmergeable

    def _replay_jobs(self, runs: list[Any], delay: int) -> list[Any]:
        """What replay feeds a log to, given a Run of each copy."""
        return runs

    def _simulate(self, trial: Any, steps: Any, contexts: Any) -> Codes:
        """Plays these steps, learning as it goes, and returns the place chosen at each."""
        places: Codes = trial.play(steps, contexts)
        return places

    def _copies(self, count: int) -> list[Self]:
        if count * self._estimator.trained_bytes > MAX_MODEL_BYTES:
            raise ValueError(
                f"{count} such policies would pass {MAX_MODEL_BYTES >> 30} GiB: use fewer runs"
            )
        state = self._export()
        copies = [self._blank() for _ in range(count)]
        for each in copies:
            each._import(state, each is copies[-1])
        return copies

    def _blank(self) -> Self:
        """A policy like this one that knows no arms."""
        blank = type(self).__new__(type(self))
        vars(blank).update(vars(self))
        blank._assemble(None)
        return blank

    def __reduce__(self) -> tuple[Any, ...]:
        return copyreg.__newobj__, (type(self),), self.__getstate__()  # type: ignore[attr-defined]

    def __repr__(self) -> str:
        usual = {"epsilon": 0, "ties": "random"}
        shown = [f"{k}={v!r}" for k, v in self._settings.items() if usual.get(k, ...) != v]
        return f"{type(self).__name__}({', '.join(shown)})"


class FadingPolicy(Policy):
    """With a `half_life`, an event's weight halves over that many later updates of any arm."""

    half_life = Setting()

    def __init__(
        self,
        settings: dict[str, Any],
        /,
        *,
        half_life: float | None = None,
        **options: Unpack[Options],
    ) -> None:
        if half_life is not None:
            settings = {**settings, "half_life": number("half_life", half_life, 1)}
        super().__init__(settings, **options)


def completed(state: dict[str, Any]) -> dict[str, Any]:
    """A saved state, with the parts that it may lack."""
    unsampled = np.array([[0, state["total_weight"] > 0, 0, 0]], float)
    return {"common": np.zeros(1), "training_sample": unsampled, **state}


def joined_sample(states: Iterable[dict[str, Any]], base: dict[str, Any] | None = None) -> Floats:
    """The training sample of a policy that has learnt what these have, each since `base`."""
    sample = TrainingSample(None if base is None else base["training_sample"])
    since = sample.learnt
    for state in states:
        sample.extend(TrainingSample(state["training_sample"]), since)
    return sample.export()


def records_by_arm(state: dict[str, Any]) -> dict[Arm, Floats]:
    trained = (arm for arm, has in zip(state["arms"], state["trained"], strict=True) if has)
    return dict(zip(trained, state["records"], strict=True))


def _row_count(table: Table) -> int:
    if isinstance(table, dict):
        return max(map(len, take_columns(table, column_names(table) or []).values()), default=0)
    if isinstance(table, str) or not hasattr(table, "__len__"):
        raise TypeError(f"X must have a row for each decision, got {table!r:.60}")
    return len(table)
