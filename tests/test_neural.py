import multiprocessing
import os
import subprocess
import sys

import jax
import naive
import numpy as np
import pytest
from line_up import ARMS, FIXTURES, NEURAL, X, only, replayed_singly, scores, traffic, trained

import fastbandit as fb
from fastbandit.environments import Bernoulli, Gaussian, Labelled
from fastbandit.evaluation.news import news_day
from fastbandit.neural import fusing, online
from fastbandit.neural import replay as jitted_replay
from fastbandit.neural.mlp import Shape

LOSSES = ["cross_entropy", "policy_gradient", "squared"]
KINDS = [fb.MLPBandit, fb.NeuralLinear]


@pytest.mark.parametrize("reward", [0, 0.3, 1])
@pytest.mark.parametrize("loss", LOSSES)
def test_gradients_match_finite_differences(loss, reward):
    rng, sizes = np.random.default_rng(0), (3, 6, 4)
    numbers, x = rng.normal(0, 0.5, 4 * 6 + 7 * 4 + 5 + 5), rng.normal(size=3)
    found = jax.grad(
        lambda v: online.objective(
            online.Plan(Shape(sizes), loss), v[:-5], v[-5:], np.arcsinh(x), np.float32(reward)
        )
    )(numbers)
    expected = naive.network_gradient(loss, sizes, numbers, x, reward)
    assert np.count_nonzero(expected) > 20
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize("loss", LOSSES)
def test_training_is_adagrad_on_the_shown_arm_with_more_steps_for_a_click(loss, device):
    options = {"hidden": 5, "positive_steps": 3, "learning_rate": 0.1, "optimism": 0}
    policy = fb.MLPBandit(3, loss=loss, arms=ARMS, seed=0, device=device, **options)
    common, rng = np.split(policy._export()["common"][6:], 2), np.random.default_rng(0)
    outputs = {arm: [np.zeros(6), np.full(6, 4.0)] for arm in ARMS}
    pace = np.repeat([0.25, 2.5, 1], [20, 6, 6])
    odds = np.array([3 * mean / (1 - mean) for mean in (3 / 4, 1 / 2, 3 / 8, 1 / 2)])
    usual = [0, *(odds / (1 + odds) if loss == "squared" else np.log(odds))]
    for arm, reward, shift in zip("abab", [1, 0, 0, 1], np.diff(usual), strict=True):
        policy.update(arm, reward, x := rng.normal(size=3))
        values, squares = np.hstack([common, outputs[arm]])
        values[20] += shift  # the shared bias follows the running mean
        for _ in range(3 if reward else 1):
            gradient = naive.network_gradient(loss, (3, 5), values, x, reward)
            squares = squares + gradient**2
            values = values - 0.1 * pace * gradient / np.sqrt(squares)
        common, outputs[arm] = np.split(np.array([values, squares]), [26], axis=1)
    state = policy._export()
    np.testing.assert_allclose(state["common"][6:], np.ravel(common), atol=1e-5)
    expected = [np.ravel(outputs[arm]) for arm in "ab"]
    np.testing.assert_allclose(state["records"][:, :12], expected, atol=1e-5)


@pytest.mark.parametrize(
    "options",
    [
        *({"loss": loss} for loss in LOSSES),
        {"temperature": 0.05, "epsilon": 0.2},
        {"temperature": 0, "ties": "first"},
        {"hidden": (70, 4)},
    ],
    ids=str,
)
def test_the_jitted_replay_is_true_to_one_event_at_a_time(options, device):
    policy, day = fb.MLPBandit(5, device=device, **options), news_day(6000)
    found = fb.replay(policy, day, runs=1)
    assert (found.n_matched, found.total_reward) == replayed_singly(policy, day)


@only(NEURAL)
def test_every_device_learns_and_simulates_alike(make, device):
    rng = np.random.default_rng(0)
    table = Labelled(rng.normal(size=(300, 3)), rng.random((300, 3)) < [0.1, 0.3, 0.8])
    policies = make(seed=1), make(seed=1, device=device)
    for policy in policies:
        policy.update_batch(*traffic(130))
    np.testing.assert_allclose(*map(scores, policies), atol=0.01)
    earned = [fb.simulate(p, table, 300, runs=2).reward_curve.mean() for p in policies]
    assert earned[1] == pytest.approx(earned[0], abs=0.05)


@pytest.mark.skipif(jax.default_backend() != "gpu", reason="JAX finds no GPU")
def test_what_learns_on_the_cpu_takes_no_gpu_memory():
    script = """
import gymnasium, jax, fastbandit as fb
from line_up import NEURAL, POLICIES, traffic
for name in NEURAL:
    POLICIES[name]().update_batch(*traffic(300))
    fb.replay(POLICIES[name](), fb.Log(*traffic(300), propensities="uniform"), runs=2)
world = gymnasium.make("CartPole-v1")
fb.rl.DQN(world.observation_space, world.action_space).train(world, 2000)
print(jax.devices("gpu")[0].memory_stats()["num_allocs"])
"""
    assert subprocess.check_output([sys.executable, "-c", script], cwd=FIXTURES.parent) == b"0\n"


def test_runs_in_lockstep_equal_runs_apart(monkeypatch):
    policy, day = fb.MLPBandit(5, temperature=0.05), news_day(3000)
    apart = fb.replay(policy, day, runs=3)
    monkeypatch.setattr(jitted_replay, "group_runs", lambda runs: [jitted_replay.Lockstep(runs)])
    together = fb.replay(policy, day, runs=3)
    assert (together.n_matched, together.total_reward) == (apart.n_matched, apart.total_reward)


def test_replay_copes_with_rows_that_share_few_arms():
    rng = np.random.default_rng(0)
    pools = [rng.choice(300, 3, replace=False).tolist() for _ in range(600)]
    shown = [pool[rng.integers(3)] for pool in pools]
    log = fb.Log(shown, *traffic(600)[1:], candidates=pools, propensities="uniform")
    found = fb.replay(fb.MLPBandit(3), log, runs=1)
    assert (found.n_matched, found.total_reward) == replayed_singly(fb.MLPBandit(3), log)


def test_a_compiler_that_refuses_the_hints_gives_the_same_answer(monkeypatch):
    def loop(plan, a):
        return a @ a, a + plan

    monkeypatch.setattr(fusing, "OPTIONS", {"xla_no_such_option": True})
    assert fusing.jitted(loop, 1, True)(np.ones((2, 2)))[0].tolist() == [[2, 2], [2, 2]]


def test_an_unproven_compiler_gets_no_hints(monkeypatch):
    def loop(plan, a):
        return a @ a, a + plan

    monkeypatch.setattr(fusing, "PROVEN_JAXLIBS", set())
    assert "xla_cpu_small_call" not in fusing.jitted(loop, 1, True).lower(np.eye(2)).as_text()


@pytest.mark.parametrize("kind", KINDS)
def test_new_arms_and_batch_sizes_compile_nothing(kind, caplog):
    policy = trained(lambda **options: kind(3, **options))
    policy.update("a", 1, X)
    with jax.log_compiles():
        for rows in 2, 7, 40, 600:
            policy.update_batch(np.arange(rows) % 25 + rows % 3, *traffic(rows)[1:])
            policy.select_batch(traffic(rows)[2])
            policy.remove_arms([rows % 3])
    assert not caplog.records


@pytest.mark.parametrize("kind", KINDS)
def test_a_network_learns_what_no_line_can(kind, device):
    rng, policy = np.random.default_rng(0), kind(2, hidden=31, seed=0, device=device)
    x, arms = rng.normal(size=(6000, 2)), rng.integers(2, size=6000)
    right = (x.prod(1) > 0).astype(int)
    policy.update_batch(arms, 100.0 * (arms == right) - 30, x)
    assert (policy.select_batch(x) == right).mean() > 0.9


@only(NEURAL)
def test_a_model_moves_between_devices(make, device, tmp_path):
    policy = trained(make, device=device)
    policy.save(tmp_path / "model.fb")
    loaded = fb.load(tmp_path / "model.fb")
    assert (loaded.device, loaded.to(device).device) == ("cpu", device)
    np.testing.assert_array_equal(scores(loaded.to(device)), scores(policy))


@pytest.mark.skipif(jax.default_backend() == "gpu", reason="JAX finds a GPU")
def test_a_missing_gpu_names_the_extra():
    with pytest.raises(ValueError, match=r"\[gpu\]"):
        fb.MLPBandit(3, device="gpu")


def test_a_missing_jax_names_the_extra(monkeypatch):
    monkeypatch.delitem(sys.modules, "jax")
    monkeypatch.setattr("fastbandit.neural.runtime.find_spec", lambda name: None)
    with pytest.raises(ModuleNotFoundError, match=r"\[neural\]"):
        fb.NeuralLinear(3)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("kind", KINDS)
def test_after_a_fork_it_chooses_and_refuses_to_learn(kind):
    policy = trained(lambda **options: kind(3, **options))

    def in_child():
        before = scores(policy)
        with pytest.raises(RuntimeError, match="forked"):
            policy.update_batch(*traffic())
        with pytest.raises(RuntimeError, match="forked"):
            fb.replay(policy, fb.Log(*traffic(seed=1), propensities="uniform"))
        os._exit(7 * bool(policy.select(X) in ARMS and (scores(policy) == before).all()))

    child = multiprocessing.get_context("fork").Process(target=in_child, daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 7


def test_a_fork_before_any_learning_is_harmless():
    script = """
import os, fastbandit as fb
policy = fb.MLPBandit(1)
policy.select([1], [1, 2])
if not os.fork():
    policy.update(1, 1, [1])
    print(policy.arms, flush=True)
    os._exit(0)
os.wait()
"""
    assert subprocess.check_output([sys.executable, "-c", script], timeout=120) == b"[1]\n"


@pytest.mark.parametrize(
    "options",
    [{"hidden": 0}, {"hidden": []}, {"loss": "hinge"}, {"positive_steps": 0}, {"device": "tpu"}],
)
def test_bad_settings_are_refused(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        fb.MLPBandit(3, **options)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(
    "world",
    [Bernoulli([0.7, 0.8, 0.95]), Gaussian([100, 105, 110], 5), Gaussian([1e-4, 2e-4, 3e-4], 1e-4)],
    ids=["likely clicks", "far from 0", "tiny"],
)
def test_no_scale_of_reward_makes_it_settle_on_the_first_arm(loss, world):
    means = world.rates if isinstance(world, Bernoulli) else world.means
    rng = np.random.default_rng(0)
    rewards = (
        rng.random((3000, 3)) < means
        if world.sd is None
        else rng.normal(means, world.sd, (3000, 3))
    )
    table = Labelled(rng.normal(size=(3000, 3)), rewards)
    for policy in fb.simulate(fb.MLPBandit(3, loss=loss), table, 3000, runs=6).policies:
        assert (policy.select_batch(rng.normal(size=(200, 3)), [0, 1, 2]) == 2).mean() > 0.7


def test_an_outlier_does_not_stop_it_learning():
    rng, policy = np.random.default_rng(0), fb.MLPBandit(3, seed=0)
    policy.update(0, 1000, X)
    table = Labelled(rng.normal(size=(3000, 3)), rng.random((3000, 3)) < [0.2, 0.3, 0.7])
    assert fb.simulate(policy, table, 3000).reward_curve[-500:].mean() > 0.62
