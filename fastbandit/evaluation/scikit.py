"""Fits a user's scikit-learn estimator, so that it predicts the expected reward."""

import copy
import inspect
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, TypeAlias

import numpy as np

from fastbandit.aliases import Floats

MAX_CLASSES = 256

Predictor: TypeAlias = Callable[[Floats], Floats]


def check_estimator(model: Any) -> None:
    """Stacks and searches gain `predict` only by fitting, so that is checked later."""
    if isinstance(model, type) or not hasattr(model, "fit"):
        raise TypeError(
            f"reward_model must be a scikit-learn estimator such as Ridge(), got {model!r:.60}"
        )
    if (kind := _kind(model)) not in (None, "regressor", "classifier"):
        raise TypeError(
            f"reward_model must be a regressor or a classifier, but {model!r:.60} is of the "
            f"type {kind!r}"
        )


def weight_keyword(model: Any) -> str | None:
    """The keyword of `fit` that is sure to get weights to the estimator that predicts."""
    if hasattr(model, "steps"):
        name, last = model.steps[-1]
        inner = weight_keyword(last)
        return inner and f"{name}__{inner}"
    # One that wraps others may accept weights, and then not pass them on.
    settings = model.get_params() if hasattr(model, "get_params") else {}
    if not hasattr(model, "fit") or any(hasattr(value, "fit") for value in settings.values()):
        return None
    return "sample_weight" if "sample_weight" in inspect.signature(model.fit).parameters else None


def fit_predictor(model: Any, design: Floats, rewards: Floats, weights: Floats | None) -> Predictor:
    """Fits a copy. Weights are only for a model that has a `weight_keyword`."""
    values, classes = np.unique(rewards, return_inverse=True)
    if len(values) < 2:  # a classifier would refuse
        return lambda design: np.full(len(design), values.sum())
    is_classifier = _kind(model) == "classifier" or hasattr(model, "predict_proba")
    if is_classifier and len(values) > MAX_CLASSES:
        raise ValueError(
            f"{model!r:.60} is a classifier, but the rewards have over {MAX_CLASSES} distinct "
            "values: use a regressor"
        )
    # A class must be a whole number. Whole rewards stay as they are, for `class_weight` to name.
    is_coded = is_classifier and bool((values % 1).any())
    own = _fitted_copy(model, design, classes if is_coded else rewards, weights)

    if hasattr(own, "predict_proba"):
        worth = values[own.classes_] if is_coded else own.classes_
        return lambda design: np.asarray(own.predict_proba(design) @ worth)
    if not hasattr(own, "predict"):
        raise TypeError(f"reward_model must be able to predict, but {model!r:.60} has no predict")
    if is_classifier or hasattr(own, "classes_"):
        raise TypeError(
            f"{model!r:.60} gives classes but no probabilities, so no expected reward: wrap it in "
            "CalibratedClassifierCV, or use a regressor"
        )
    return lambda design: np.ravel(own.predict(design))


def _fitted_copy(model: Any, design: Floats, targets: Any, weights: Floats | None) -> Any:
    own = model.__sklearn_clone__() if hasattr(model, "__sklearn_clone__") else copy.deepcopy(model)
    weighted = {} if weights is None else {str(weight_keyword(model)): weights}
    settings: Any = nullcontext()
    if weighted and hasattr(model, "steps"):
        from sklearn import config_context

        settings = config_context(enable_metadata_routing=False)  # which refuses `step__keyword`
    try:
        with settings:
            own.fit(design, targets, **weighted)
    except Exception as error:
        error.add_note(
            f"while fitting reward_model to {len(design):,} rows, in an array with a column for "
            "each arm and position and then the standardised context"
        )
        raise
    return own


def _kind(model: Any) -> str | None:
    if hasattr(model, "steps"):
        return _kind(model.steps[-1][1])
    if hasattr(model, "_estimator_type"):  # before scikit-learn 1.6
        return model._estimator_type  # type: ignore[no-any-return]
    return model.__sklearn_tags__().estimator_type if hasattr(model, "__sklearn_tags__") else None
