"""Cross-fitted models of the reward: each row's comes from a model that never saw its slate."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastbandit.aliases import Codes, Floats
from fastbandit.evaluation.scikit import Predictor, check_estimator, fit_predictor, weight_keyword
from fastbandit.evaluation.targets import Slots, arm_columns
from fastbandit.logs.log import Log
from fastbandit_kernels.estimators import predict_linear, standardise

FOLDS = 3
MAX_POSITIONS = 32  # later ones share a column
MAX_CELLS = 1 << 30
PREDICTION_CELLS = 1 << 22


class RewardModel:
    def __init__(self, log: Log, slots: Slots, key: int) -> None:
        self.rewards, self.weights = log.rewards, log.weights
        self.shown = log._offers.shown().codes
        self.arm_count = len(log._offers.ids)
        count = int(slots.slates.max()) + 1 if len(slots.slates) else len(log)
        folds = np.random.default_rng(key).integers(FOLDS, size=count, dtype=np.int32)
        self.folds = folds[slots.slates] if len(slots.slates) else folds
        self.x = _columns(log)

    def predict(self, rows: Codes, arms: Codes) -> Floats:
        raise NotImplementedError

    def predict_shown(self) -> Floats:
        return self.predict(np.arange(len(self.x), dtype=np.int32), self.shown)

    def _weights_of(self, rows: Any) -> Floats | None:
        return None if self.weights is None else self.weights[rows] / self.weights.mean()


class LinearModel(RewardModel):
    """The mean, a ridge regression for all arms, and one for each arm on what that misses.

    The last two count only as far as they help on rows that they haven't seen.
    """

    def __init__(self, log: Log, slots: Slots, key: int) -> None:
        super().__init__(log, slots, key)
        self.range = -np.inf, np.inf
        parts = np.zeros((3, FOLDS, self.arm_count, self.x.shape[1]))
        by_arm = np.argsort(self.shown.astype(np.min_scalar_type(self.arm_count)), kind="stable")
        for fold in range(FOLDS):
            if len(rows := by_arm[self.folds[by_arm] != fold]):
                self._fit(rows, *parts[:, fold])
        missed = self.rewards - parts[0, :, 0, 0][self.folds]
        for part in parts[1:]:
            self.thetas = part
            guess = self.predict_shown()
            trust = np.clip(guess @ missed / max(float(guess @ guess), 1e-300), 0, 1)
            part *= trust
            missed -= trust * guess
        self.thetas, self.range = parts.sum(0), (self.rewards.min(), self.rewards.max())

    def _fit(self, rows: Any, mean: Floats, shared: Floats, own: Floats) -> None:
        """Fills in each part's (arms, columns) coefficients, from rows in the order of arms."""
        x, missed, weights = self.x.take(rows, 0), self.rewards[rows], self._weights_of(rows)
        mean[:, 0] = np.average(missed, weights=weights)
        missed -= mean[0, 0]
        shared[:] = _ridge(x, missed, weights)
        missed -= x @ shared[0]
        counts = np.bincount(self.shown[rows])
        ends = counts.cumsum()
        for arm in np.flatnonzero(counts):
            part = slice(ends[arm] - counts[arm], ends[arm])
            own[arm] = _ridge(x[part], missed[part], None if weights is None else weights[part])

    def predict(self, rows: Codes, arms: Codes) -> Floats:
        return predict_linear(self.thetas, self.x, self.folds, rows, arms, *self.range)


class ScikitModel(RewardModel):
    """Any regressor or classifier, on a column for each arm, the position and the context."""

    def __init__(self, model: Any, log: Log, slots: Slots, key: int) -> None:
        check_estimator(model)
        super().__init__(log, slots, key)
        self.columns, self.arm_count = arm_columns(log), len(log.arm_ids)
        self.width = self.x.shape[1] - 1 + self.arm_count
        if len(log) * self.width > MAX_CELLS:
            raise ValueError(
                f"a scikit-learn model may get {MAX_CELLS:,} cells, but this log has {len(log):,} "
                f"rows of {self.width:,} features and arms: use the built-in model, or fewer rows"
            )
        self.predictors: list[Predictor] = []
        rng = np.random.default_rng([key, 1])
        for fold in range(FOLDS):
            rows = np.flatnonzero(self.folds != fold)
            weights = self._weights_of(rows)
            if weights is not None and len(rows) and not weight_keyword(model):
                rows, weights = rows[_resampled(weights, rng)], None
            design = self._design(rows, self.shown[rows])
            self.predictors.append(fit_predictor(model, design, self.rewards[rows], weights))

    def predict(self, rows: Codes, arms: Codes) -> Floats:
        predictions, step = np.empty(len(rows)), max(PREDICTION_CELLS // self.width, 1)
        for fold, predictor in enumerate(self.predictors):
            own = np.flatnonzero(self.folds[rows] == fold)
            for part in (own[start : start + step] for start in range(0, len(own), step)):
                predictions[part] = predictor(self._design(rows[part], arms[part]))
        if not np.isfinite(predictions).all():
            raise ValueError("the reward model predicted NaN or infinity")
        return predictions

    def _design(self, rows: Any, arms: Codes) -> Floats:
        design = np.zeros((len(rows), self.width))
        design[np.arange(len(rows)), self.columns[arms]] = 1
        design[:, self.arm_count :] = self.x[rows, 1:]
        return design


def _resampled(weights: Floats, rng: np.random.Generator) -> NDArray[np.intp]:
    """As many rows again, each in proportion to its weight, by systematic resampling.

    A row's copies stay together, so that a search's own folds seldom part them.
    """
    ends = weights.cumsum()
    points: Floats = (np.arange(len(weights)) + rng.random()) * (ends[-1] / len(weights))
    return np.searchsorted(ends[:-1], points, "right")


def _ridge(x: Floats, rewards: Floats, weights: Floats | None) -> Floats:
    """At a penalty of 1. It solves for the rows instead of the columns where they are fewer."""
    if weights is not None:
        x, rewards = x * np.sqrt(weights)[:, None], rewards * np.sqrt(weights)
    if len(x) < x.shape[1]:
        return x.T @ np.linalg.solve(x @ x.T + np.eye(len(x)), rewards)
    return np.linalg.solve(x.T @ x + np.eye(x.shape[1]), rewards @ x).astype(float)


def _columns(log: Log) -> Floats:
    """A constant, positions after the first, and the context; centred, and scaled unless 0 or 1."""
    contexts = np.empty((len(log), 0)) if (found := log._common_contexts) is None else found
    later = np.empty((len(log), 0))
    if log.positions is not None:
        positions = np.minimum(log.positions - log.positions.min(), MAX_POSITIONS)
        later = positions[:, None] == np.arange(1, positions.max() + 1)
    x = np.concatenate([np.ones((len(log), 1)), later, contexts], axis=1)
    standardise(x)
    return x
