"""Models that do not act as the stock classes do. The reference is always their own `predict`."""

import functools
import pickle
import random

import numpy as np
import pytest
import torch
from gymnasium import spaces
from scipy import stats
from stable_baselines3 import DQN, PPO, SAC, TD3
from stable_baselines3.common.distributions import (
    CategoricalDistribution,
    SquashedDiagGaussianDistribution,
)
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.sac.policies import Actor

import meta_pomdp_wrappers as mpw
from tests.wrappers.policies.test_sb3 import DICT, FLAT, IMAGE, SKEWED, make, sample
from tests.wrappers.toy import Echo

THREE, UNIT = spaces.Discrete(3), spaces.Box(-1, 1, (2,))
MASK = torch.tensor([-torch.inf, 0, 0])
ONE_STATE = np.full((3000, 3), 0.5, dtype=np.float32)


def ppo(policy_class, actions):
    return PPO(policy_class, Echo(FLAT, actions), seed=0, policy_kwargs={"net_arch": [8]})


class Masked(ActorCriticPolicy):
    def _get_action_dist_from_latent(self, latent):
        return self.action_dist.proba_distribution(self.action_net(latent) + MASK)


class OwnObject(ActorCriticPolicy):
    def get_distribution(self, observations):
        return CategoricalDistribution(3).proba_distribution(observations * 3)


class Squashed(ActorCriticPolicy):
    def _build(self, schedule):
        self.action_dist = SquashedDiagGaussianDistribution(2)
        super()._build(schedule)


class CappedActor(Actor):
    def get_action_dist_params(self, observations):
        mean, log_std, rest = super().get_action_dist_params(observations)
        return mean, log_std.clamp(max=-2), rest


class Rescaling(SAC):
    def predict(self, observation, *args, **kwargs):
        return super().predict(20 * observation, *args, **kwargs)


def capped():
    model = make(SAC)
    model.actor.__class__ = CappedActor
    return model


def rescaling():
    return Rescaling("MlpPolicy", Echo(FLAT, SKEWED), seed=0, buffer_size=1)


def hooked(algorithm, actions, layer, change):
    model = make(algorithm, actions=actions)
    model.exploration_rate = 0.3
    model.policy.get_submodule(layer).register_forward_hook(lambda _, __, out: change(out))
    return model


def patched():
    model = make(SAC)
    stock = model.actor.get_action_dist_params
    model.actor.get_action_dist_params = functools.wraps(stock)(lambda o: stock(20 * o))
    return model


def with_predict(model, change):
    stock = model.predict
    model.predict = lambda o, **options: change(o, stock(o, **options)[0])
    return model


CHANGED = {
    "masked": lambda: ppo(Masked, THREE),
    "own distribution object": lambda: ppo(OwnObject, THREE),
    "squashed": lambda: ppo(Squashed, UNIT),
    "capped": capped,
    "algorithm": rescaling,
    "patched": patched,
    "hook on SAC": lambda: hooked(SAC, SKEWED, "actor.mu", lambda out: out + 1),
    "hook on TD3": lambda: hooked(TD3, SKEWED, "actor", lambda out: -out),
    "hook on DQN": lambda: hooked(DQN, THREE, "q_net", lambda out: -out),
    "hook on PPO": lambda: hooked(PPO, SKEWED, "action_net", lambda out: out + 1),
    "hook on bits": lambda: hooked(PPO, spaces.MultiBinary(2), "action_net", lambda out: out + 1),
    "hook on choices": lambda: hooked(
        PPO, spaces.MultiDiscrete([2, 3]), "action_net", lambda out: out + torch.arange(5)
    ),
    "TD3 with a filter": lambda: with_predict(
        make(TD3, actions=UNIT), lambda o, action: (action / 2, None)
    ),
}


@pytest.mark.parametrize("build", CHANGED.values(), ids=CHANGED)
def test_a_changed_model_acts_as_its_predict_does(build):
    model, batch = build(), sample(FLAT)
    policy = mpw.SB3Policy(model)
    expected = model.predict(batch, deterministic=True)[0]
    np.testing.assert_allclose(policy.mode(batch), expected, atol=1e-4)
    ours = policy.sample(ONE_STATE, np.random.default_rng(0))[0]
    # DQN decides once per call whether to explore.
    theirs = np.concatenate([model.predict(rows)[0] for rows in np.split(ONE_STATE, 1000)])
    for first, second in zip(ours.reshape(3000, -1).T, theirs.reshape(3000, -1).T, strict=True):
        assert stats.ks_2samp(first.round(3), second.round(3), method="asymp").statistic < 0.06


def test_a_changed_models_entropy_is_its_own():
    model = ppo(Masked, THREE)
    torch.nn.init.zeros_(model.policy.action_net.weight)
    report = mpw.evaluate(Echo(FLAT, THREE, length=4), model, episodes=2, seed=0)
    np.testing.assert_allclose(report.entropies, 4 * np.log(2))


def test_a_hook_that_came_after_the_adapter_is_seen():
    model, env = make(PPO, actions=THREE), Echo(FLAT, THREE, length=50)
    policy = mpw.SB3Policy(model)
    mpw.evaluate(env, policy, episodes=1, seed=0)
    model.policy.action_net.register_forward_hook(lambda _, __, out: out + MASK)
    mpw.evaluate(env, policy, episodes=1, seed=0)
    assert (set(env.taken[:50]), set(env.taken[50:])) == ({0, 1, 2}, {1, 2})


def test_a_change_that_no_method_shows_is_caught_by_comparing(monkeypatch):
    monkeypatch.setattr("stable_baselines3.sac.policies.LOG_STD_MAX", -3)
    model = make(SAC, actions=UNIT)
    ours = mpw.SB3Policy(model).sample(ONE_STATE, np.random.default_rng(0))[0]
    np.testing.assert_allclose(ours.std(axis=0), model.predict(ONE_STATE)[0].std(axis=0), rtol=0.1)


class Jittery(BaseFeaturesExtractor):
    def __init__(self, space):
        super().__init__(space, 3)

    def forward(self, observations):
        return observations + torch.randn_like(observations)


def shield(observations, actions):
    """Acts only in a state that is rarely seen."""
    return np.where(observations[:, :1] > 0.95, 0, actions), None


def explore(observations, actions):
    return (actions * 0 if random.random() < 0.1 else actions), None


def smoothed():
    last = [0.0]

    def smooth(observations, actions):
        last[0] = (last[0] + actions) / 2
        return last[0], None

    return with_predict(make(TD3, actions=UNIT), smooth)


def redrawing():
    model = make(SAC, actions=UNIT, use_sde=True)
    model.actor.register_forward_pre_hook(lambda actor, _: actor.reset_noise())
    return model


REFUSED = {
    "shield": lambda: with_predict(make(SAC, actions=UNIT), shield),
    "exploring TD3": lambda: with_predict(make(TD3, actions=UNIT), explore),
    "exploring DQN": lambda: with_predict(
        make(DQN, actions=THREE), lambda o, a: explore(o, a * 0 + 1)
    ),
    "recurrent": lambda: with_predict(make(PPO, actions=THREE), lambda o, action: (action, (o,))),
    "smoothed": smoothed,
    "random features": lambda: make(SAC, policy_kwargs={"features_extractor_class": Jittery}),
    "squashed inside a wider box": lambda: ppo(Squashed, spaces.Box(-2, 2, (2,))),
    "gSDE that redraws": redrawing,
}


@pytest.mark.parametrize("build", REFUSED.values(), ids=REFUSED)
def test_a_model_whose_actions_leave_its_distribution_is_refused(build):
    model = build()
    with pytest.raises(ValueError, match=r"probabilities .* not known.*model\.predict"):
        mpw.evaluate(Echo(FLAT, model.action_space, length=300), model, episodes=1, seed=0)


@pytest.mark.parametrize(
    ("algorithm", "observations", "actions", "kwargs"),
    [
        (SAC, FLAT, SKEWED, {}),
        (SAC, DICT, SKEWED, {"use_sde": True}),
        (TD3, DICT, SKEWED, {}),
        (PPO, FLAT, SKEWED, {"use_sde": True}),
        (PPO, IMAGE, spaces.MultiBinary(2), {}),
        (PPO, spaces.Discrete(3, start=5), spaces.Discrete(3, start=-1), {}),
        (DQN, FLAT, spaces.Discrete(3, start=2), {}),
    ],
)
def test_a_hook_that_changes_nothing_changes_no_number(algorithm, observations, actions, kwargs):
    model, calls = make(algorithm, observations, actions, **kwargs), []
    model.exploration_rate = 0.5
    run = functools.partial(
        mpw.evaluate, lambda: Echo(observations, actions, length=20), episodes=3, seed=0
    )
    stock_predict = type(model.policy).obs_to_tensor
    policy = mpw.SB3Policy(model)
    fast = run(policy)
    assert policy._reader._is_stock
    model.policy.obs_to_tensor = lambda o: calls.append(1) or stock_predict(model.policy, o)
    slow = run(model)
    assert len(calls) >= 20
    np.testing.assert_allclose(slow.entropies, fast.entropies, rtol=1e-4)
    for width in fast.min_width_bonuses:
        np.testing.assert_allclose(slow.min_width_score(width), fast.min_width_score(width), 1e-4)


@pytest.mark.parametrize("name", ["capped", "hook on DQN"])
def test_the_models_own_predict_leaves_no_trace(name):
    model = with_predict(CHANGED[name](), lambda o, action: (action, None))
    model.policy.set_training_mode(True)

    def state():
        generators = np.random.get_state(), random.getstate(), model.action_space  # noqa: NPY002
        modes = [part.training for part in model.policy.modules()]
        return pickle.dumps((generators, modes, torch.get_rng_state().numpy()))

    before, env = state(), Echo(FLAT, pickle.loads(pickle.dumps(model.action_space)), length=5)
    mpw.evaluate(env, model, episodes=2, seed=0)
    assert state() == before


def test_a_forward_that_predict_ignores_is_pointed_out():
    class ForTraining(ActorCriticPolicy):
        def forward(self, observations, deterministic=False):
            return super().forward(-observations, deterministic)

    for policy_class, noted in ((ForTraining, True), (ActorCriticPolicy, False)):
        report = mpw.evaluate(Echo(FLAT, THREE), ppo(policy_class, THREE), episodes=1)
        assert ("belong to predict" in str(report)) == noted


@pytest.mark.parametrize(("algorithm", "part"), [(PPO, None), (SAC, None), (SAC, "actor")])
def test_a_compiled_model_scores_as_it_did(algorithm, part):
    model, env = make(algorithm), Echo(FLAT, SKEWED, length=3)
    before = mpw.evaluate(env, model, episodes=2, seed=0).min_width_score(0.1)
    owner, name = (model.policy, part) if part else (model, "policy")
    setattr(owner, name, torch.compile(getattr(owner, name), backend="eager"))
    for given in (model, model.policy):
        after = mpw.evaluate(env, given, episodes=2, seed=0).min_width_score(0.1)
        np.testing.assert_allclose(after, before, rtol=1e-5)
