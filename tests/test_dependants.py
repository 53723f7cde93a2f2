"""Other libraries, run on ours."""

import subprocess
import sys

import coba
import numpy as np
import pytest
from river import bandit, dummy, metrics, model_selection, stats

import fastbandit as fb
from fastbandit.compat.coba import CobaLearner
from fastbandit.compat.river import as_river

INSTALL = "import fastbandit.compat.mabwiser as ours; ours.install()\n"
KNAPSACK = """
import numpy as np
from alns import ALNS
from alns.accept import HillClimbing
from alns.select import MABSelector
from alns.stop import MaxIterations
from mabwiser.mab import MAB, LearningPolicy

worth, weight = np.random.default_rng(0).integers(1, 50, (2, 40))

class Bag:
    def __init__(self, taken): self.taken = taken
    def objective(self): return -worth @ self.taken
    def get_context(self): return np.array([1, self.taken.mean()])

def drop_some(bag, rng): return Bag(bag.taken & (rng.random(40) < 0.7))
def drop_all(bag, rng): return Bag(bag.taken & False)
def refill(bag, rng):
    for item in rng.permutation(40):
        bag.taken[item] |= weight @ bag.taken + weight[item] <= 300
    return bag

print(MAB.__module__.partition(".")[0])
for policy in LearningPolicy.EpsilonGreedy(0.2), LearningPolicy.LinGreedy(0.2):
    search = ALNS(np.random.default_rng(1))
    search.add_destroy_operator(drop_all), search.add_destroy_operator(drop_some)
    search.add_repair_operator(refill)
    selector = MABSelector([5, 2, 1, 0.5], 2, 1, policy, seed=3)
    result = search.iterate(Bag(np.zeros(40, bool)), selector, HillClimbing(), MaxIterations(300))
    print(result.best_state.objective(), dict(result.statistics.destroy_operator_counts))
"""
RECOMMENDER = """
import numpy as np
from mab2rec import BanditRecommender, LearningPolicy, NeighborhoodPolicy

rng = np.random.default_rng(0)
users, items = rng.random((900, 2)), rng.integers(8, size=900)
responses = 1 * (rng.random(900) < users[:, 0] * items / 8)

print(LearningPolicy.__module__.partition(".")[0])
for policies in (
    [LearningPolicy.LinGreedy(0.1)],
    [LearningPolicy.ThompsonSampling(), NeighborhoodPolicy.KNearest(50)],
):
    recommender = BanditRecommender(*policies, top_k=3)
    recommender.fit(items, responses, users)
    recommender.set_arms(list(range(1, 9)))
    recommender.warm_start({item: rng.random(2).tolist() for item in range(1, 9)}, 1.0)
    recommender.partial_fit([8], [1], users[:1])
    chosen, scores = recommender.recommend(users[:20], [[7]] * 20, return_scores=True)
    print(np.array(chosen).tolist(), np.round(scores, 6).tolist())
"""


@pytest.mark.parametrize("script", [KNAPSACK, RECOMMENDER], ids=["ALNS", "mab2rec"])
def test_install_changes_the_library_but_not_the_answers(script):
    runs = [
        subprocess.Popen(
            [sys.executable, "-W", "ignore", "-c", start + script], stdout=-1, text=True
        )
        for start in (INSTALL, "")
    ]
    ours, theirs = (run.communicate(timeout=200)[0].splitlines() for run in runs)
    assert (ours[0], theirs[0], len(ours)) == ("fastbandit", "mabwiser", 3)
    assert ours[1:] == theirs[1:]


def test_the_simulator_points_to_replay():
    script = INSTALL + "from mabwiser.simulator import Simulator"
    assert (
        "fastbandit.replay"
        in subprocess.run([sys.executable, "-c", script], stderr=-1, text=True).stderr
    )


@pytest.mark.parametrize(
    "policy",
    [
        fb.UCB1(0.2, ties="first"),
        *(fb.LinUCB(f, ties="first") for f in (2, {"u": float, "v": float})),
    ],
    ids=repr,
)
def test_rivers_offline_evaluation_equals_replay(policy):
    rng = np.random.default_rng(0)
    shown, x = rng.integers(3, size=900), rng.random((900, 2))
    rewards = 1.0 * (rng.random(900) < x[:, 0] * shown / 2)
    expected = fb.replay(policy, fb.Log(shown, rewards, x, propensities="uniform"), runs=1)
    history = [
        ([0, 1, 2], {"u": u, "v": v} if row % 2 == 0 else {"v": v, "u": u}, arm, reward)
        for row, ((u, v), arm, reward) in enumerate(zip(x, shown, rewards, strict=True))
    ]
    adapter = as_river(policy)
    total, matched = bandit.evaluate_offline(adapter.clone(), history)
    assert (total.get(), matched) == (expected.total_reward, expected.n_matched)
    assert policy.arms == []


def test_river_picks_a_model_by_its_metric():
    models = [dummy.StatisticRegressor(statistic) for statistic in (stats.Count(), stats.Mean())]
    chooser = model_selection.BanditRegressor(models, metrics.MAE(), as_river(fb.UCB1()))
    for y in np.random.default_rng(0).normal(size=400):
        chooser.learn_one({}, y)
    assert chooser.policy.policy.select() == 1
    assert chooser.policy.clone().policy.scores()[1].mean == 0


@pytest.mark.parametrize("action_features", [0, 2])
def test_a_coba_experiment_runs(action_features):
    actions = coba.Environments.from_linear_synthetic(600, 3, 4, action_features, seed=1)
    policies = fb.Random(), fb.LinUCB(4), fb.Hierarchical(fb.UCB1(), [fb.LinTS(4)] * 2)
    results = coba.Experiment(actions, list(map(CobaLearner, policies))).run(quiet=True)
    table = results.interactions.to_pandas()
    rewards = table.groupby("learner_id")["reward"].agg(["mean", "size"])
    assert rewards["size"].tolist() == [600] * 3
    if not action_features:  # with them, no action ever comes twice
        assert min(rewards["mean"][1:]) > rewards["mean"][0]


@pytest.mark.parametrize(
    "actions", [[0.0, 1.0], ["a", "b"], [(1, 0), (0, 1)], [{"a": 1}, {"b": 1}]]
)
def test_coba_learns_logged_actions_and_sparse_contexts(actions):
    learner = CobaLearner(fb.LinUCB({"u": float, "v": float}, epsilon=0.5))
    learner.learn({"u": 1}, actions[1], 1, None)
    assert learner.score({"u": 1}, actions, actions[1]) == 0.75


def simulated(context_features):
    if not context_features:
        return coba.Environments.from_bandit_synthetic(24, 4)
    return coba.Environments.from_linear_synthetic(24, 4, context_features, 0)


@pytest.mark.parametrize("size", [1, 2, 3, 4, 5, 24])
@pytest.mark.parametrize("features", [0, 3, 4])
def test_coba_batches_of_any_size_teach_what_single_interactions_do(size, features):
    def new_policy():
        return fb.LinUCB(features, alpha=1.0) if features else fb.EpsilonGreedy(0.5)

    policy, expected = new_policy(), new_policy()
    evaluator = coba.SequentialCB(["context", "action", "reward", "probability"])
    rows = list(evaluator.evaluate(simulated(features).batch(size)[0], CobaLearner(policy)))
    for row in rows:
        CobaLearner(expected).learn(row["context"], row["action"], row["reward"], None)
    x = [0.5] * features or None
    assert len(rows) == 24
    assert all(0 < row["probability"] <= 1 for row in rows)
    assert policy.scores(x, expected.arms) == expected.scores(x, expected.arms)


@pytest.mark.parametrize("size", [2, 3, 4])
def test_coba_scores_batches_of_logged_interactions(size):
    logged = simulated(3).logged(coba.RandomLearner()).materialize()
    evaluator = coba.SequentialCB(["reward"], learn="off", eval="ips")
    rows = evaluator.evaluate(logged.batch(size)[0], CobaLearner(fb.Random()))
    rewards = [interaction["reward"] for interaction in logged[0].read()]
    assert [row["reward"] for row in rows] == pytest.approx(rewards)


def test_coba_continuous_actions_are_refused():
    with pytest.raises(ValueError, match="continuous"):
        CobaLearner(fb.Random()).predict(None, [])


@pytest.mark.parametrize(("outcome", "named"), [((1, 3), {}), ((1,), {"w": 3})])
def test_river_weights_are_weights(outcome, named):
    adapter = as_river(fb.EpsilonGreedy())
    adapter.update("a", 0)
    adapter.update("a", *outcome, **named)
    assert adapter.policy.scores()["a"].mean == adapter._rewards["a"].get() == 0.75


@pytest.mark.parametrize("metric", [metrics.F1(), metrics.ROCAUC(), metrics.R2()], ids=type)
def test_river_metrics_that_one_prediction_cannot_have_are_refused(metric):
    with pytest.raises(ValueError, match="score of one prediction"):
        as_river(fb.UCB1()).clone({"reward_obj": metric})


def test_a_river_update_without_its_context_says_so():
    adapter = as_river(fb.LinUCB(1))
    with pytest.raises(TypeError, match=r"update\(arm, context, reward"):
        adapter.update("a", 1.0)
    assert adapter.policy.arms == []
