"""A few seeds of what bench/labelled.py measures."""

import labelled
import numpy as np
import pytest

import fastbandit as fb

pytestmark = pytest.mark.usefixtures("real_data")


def test_neural_linear_makes_few_mistakes_on_shuttle():
    assert labelled.shuttle_mistakes(fb.NeuralLinear, 0) < 0.016


@pytest.mark.parametrize("kind", [fb.LinUCB, fb.LinTS, fb.NeuralLinear])
def test_default_policies_learn_which_mushrooms_to_eat(kind):
    assert np.mean([labelled.mushroom_reward(kind, seed) for seed in range(3)]) > 3700
