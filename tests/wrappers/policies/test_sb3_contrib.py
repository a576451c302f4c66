"""The models of sb3-contrib. The references are their own `predict` and torch distributions."""

from contextlib import closing
from copy import deepcopy

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.wrappers import TimeLimit
from sb3_contrib import ARS, QRDQN, TQC, TRPO, CrossQ, MaskablePPO, RecurrentPPO
from sb3_contrib.common.wrappers import ActionMasker

import meta_pomdp_wrappers as mpw
from meta_pomdp_wrappers._utils import batches
from meta_pomdp_wrappers.evaluation.episodes import time_limit
from meta_pomdp_wrappers.evaluation.rollouts import rollouts
from tests.wrappers.policies.test_sb3 import DICT, FLAT, SKEWED, sample
from tests.wrappers.toy import Arms, Echo

FOUR, UNIT = spaces.Discrete(4), spaces.Box(-1, 1, (2,))


class Uneven(Echo):
    """Its episodes differ in length, and its masks follow its observation."""

    def __init__(self, observation_space=FLAT, action_space=FOUR):
        super().__init__(deepcopy(observation_space), action_space)

    def reset(self, *, seed=None, options=None):
        self.seen, info = super().reset(seed=seed)
        self.length = self.np_random.integers(2, 7)
        return self.seen, info

    def step(self, action):
        self.seen, *rest = super().step(action)
        return self.seen, *rest


def masks_at(observation, space):
    size = {spaces.Discrete: 4, spaces.MultiDiscrete: 5, spaces.MultiBinary: 4}[type(space)]
    return np.resize(observation > 0, size)


def masked(space=FOUR):
    inner = ActionMasker(Uneven(FLAT, space), lambda env: masks_at(env.seen, space))
    return gym.wrappers.RecordEpisodeStatistics(inner)


def make(algorithm, observations=FLAT, actions=SKEWED, env=None, name="MlpPolicy", **policy_kwargs):
    """Returns a small model whose weights and running statistics are all random."""
    kwargs = {"buffer_size": 100} if algorithm in (TQC, CrossQ, QRDQN) else {}
    if "use_sde" in policy_kwargs:
        kwargs["use_sde"] = policy_kwargs.pop("use_sde")
    if name != "LinearPolicy":
        policy_kwargs["net_arch"] = [8]
    name = "MultiInputPolicy" if isinstance(observations, spaces.Dict) else name
    if algorithm is RecurrentPPO:
        name, policy_kwargs["lstm_hidden_size"] = name.replace("Policy", "LstmPolicy"), 6
    env = env or Echo(observations, actions)
    model = algorithm(name, env, seed=0, policy_kwargs=policy_kwargs, **kwargs)
    for key, value in model.policy.state_dict().items():
        if value.is_floating_point():
            value.uniform_(0.5 if key.endswith("var") else -0.7, 0.7)
    model.exploration_rate = 0.2 if algorithm is QRDQN else 0
    return model


def episodes_of(env, policy, episodes=20):
    """Returns each episode's observations, actions and log-probabilities."""
    found = [[] for _ in range(episodes)]
    with rollouts(env, policy, episodes=episodes, seed=0) as run:
        for steps in run:
            columns = steps.observations, steps.decision.actions, steps.decision.log_probs
            for row, number in enumerate(steps.episodes):
                found[number].append(batches.snapshot(batches.take(columns, row)))
    return found


def hook(model):
    """Makes the model be read through its own `predict`."""
    part = getattr(model.policy, "actor", None) or getattr(model.policy, "quantile_net", None)
    next((part or model.policy).children()).register_forward_hook(lambda *_: None)
    return model


MEMORYLESS = {
    "TQC": lambda: make(TQC),
    "TQC with gSDE": lambda: make(TQC, DICT, use_sde=True),
    "CrossQ": lambda: make(CrossQ),
    "TRPO": lambda: make(TRPO),
    "QR-DQN": lambda: make(QRDQN, DICT, FOUR, n_quantiles=5),
    "ARS": lambda: make(ARS),
    "linear ARS": lambda: make(ARS, name="LinearPolicy"),
    "discrete ARS": lambda: make(ARS, actions=FOUR),
}


@pytest.mark.parametrize("hooked", [False, True])
@pytest.mark.parametrize("build", MEMORYLESS.values(), ids=MEMORYLESS)
def test_deterministic_actions_are_those_of_predict(build, hooked):
    model = hook(build()) if hooked else build()
    policy, batch = mpw.SB3Policy(model), sample(model.observation_space)
    expected = model.predict(batch, deterministic=True)[0]
    np.testing.assert_allclose(policy.mode(batch), expected, atol=1e-4)
    policy.sample(batch, np.random.default_rng(0))
    assert policy._reader._is_stock != hooked


@pytest.mark.parametrize("algorithm", [TQC, CrossQ])
def test_densities_are_the_models_own(algorithm):
    model, batch = make(algorithm), sample(FLAT)
    actions, ours = mpw.SB3Policy(model).sample(batch, np.random.default_rng(0))
    model.policy.set_training_mode(False)
    mean, log_std, _ = model.actor.get_action_dist_params(torch.tensor(batch))
    normal = torch.distributions.Normal(mean.double(), log_std.double().exp())
    unit = torch.tensor(model.policy.scale_action(actions.astype(float)))
    expected = (normal.log_prob(unit.atanh()) - (1 - unit**2).log()).sum(dim=1)
    clear = (unit.abs() < 0.999).all(dim=1).numpy()
    assert clear.sum() > 10
    np.testing.assert_allclose(ours[clear], expected.detach()[clear], atol=1e-3)


def test_qr_dqn_is_epsilon_greedy_and_ars_deterministic():
    model, batch = make(QRDQN, actions=FOUR), sample(FLAT)
    greedy, _ = model.predict(batch, deterministic=True)
    np.testing.assert_allclose(np.exp(mpw.SB3Policy(model).log_prob(batch, greedy)), 0.85)
    for actions, entropy in ((FOUR, 0), (SKEWED, -np.inf)):
        report = mpw.evaluate(Echo(FLAT, actions), make(ARS, actions=actions), episodes=2)
        assert (report.entropies == entropy).all()


def vector_of(factory):
    return gym.vector.SyncVectorEnv([factory] * 3)


@pytest.mark.parametrize("hooked", [False, True])
@pytest.mark.parametrize(
    ("observations", "actions", "kwargs", "form"),
    [
        (FLAT, FOUR, {"n_lstm_layers": 2}, vector_of),
        (DICT, spaces.MultiDiscrete([2, 3]), {}, None),
        (FLAT, UNIT, {"use_sde": True, "squash_output": True}, None),
    ],
)
def test_each_episode_has_its_own_lstm_state(observations, actions, kwargs, form, hooked):
    model = make(RecurrentPPO, observations, actions, **kwargs)
    model = hook(model) if hooked else model
    env = (form or (lambda factory: factory))(lambda: Uneven(observations, actions))
    for episode in episodes_of(env, policy := mpw.SB3Policy(model)):
        state = (torch.zeros(model.policy.lstm_hidden_state_shape),) * 2
        for observation, action, log_prob in episode:
            seen = model.policy.obs_to_tensor(observation)[0]
            distribution, state = model.policy.get_distribution(seen, state, torch.zeros(1))
            expected = distribution.log_prob(torch.tensor(action)[None]).item()
            if actions is not UNIT or np.abs(action).max() < 0.99:  # Float32 loses the rest.
                assert log_prob == pytest.approx(expected, abs=2e-3)
    assert policy._reader._is_stock != hooked
    for episode in episodes_of(env, mpw.SB3Policy(model, deterministic=True), 4):
        state = None
        for observation, action, _ in episode:
            expected, state = model.predict(observation, state, deterministic=True)
            np.testing.assert_allclose(action, expected, atol=1e-5)


def test_a_recurrent_model_gets_the_gaussian_adversaries_and_holds_its_noise():
    model = make(RecurrentPPO, actions=UNIT, use_sde=True, squash_output=True)
    report = mpw.evaluate(Uneven(FLAT, UNIT), model, episodes=3, seed=0)
    assert np.isfinite(report.min_width_score(0.1)).all()
    assert report.mean_entropy.kind == mpw.Kind.UPPER_BOUND
    # With no input and no memory, held noise gives one action for a whole episode.
    for name, value in model.policy.lstm_actor.state_dict().items():
        value *= name.startswith("bias")
    model.policy.lstm_actor.bias_ih_l0.data[6:12] = -100
    first, second = ([step[1] for step in e] for e in episodes_of(Uneven(FLAT, UNIT), model, 2))
    assert np.ptp(first, axis=0).max() < 1e-6 < np.abs(first[0] - second[0]).max()


@pytest.mark.parametrize("hooked", [False, True])
@pytest.mark.parametrize(
    ("space", "form"),
    [
        (FOUR, None),
        (FOUR, vector_of),
        (spaces.MultiDiscrete([2, 3]), None),
        (spaces.MultiBinary(2), None),
    ],
)
def test_masks_are_read_through_wrappers(space, form, hooked):
    model = make(MaskablePPO, actions=space)
    model = hook(model) if hooked else model
    env = (form or (lambda factory: factory))(lambda: masked(space))
    policy = mpw.SB3Policy(model)
    seen, actions, ours = batches.stack([s for each in episodes_of(env, policy) for s in each])
    masks = np.array([masks_at(each, space) for each in seen])
    distribution = model.policy.get_distribution(torch.tensor(seen), masks)
    # Where every action of a choice is masked, float32 loses the model's own log-probability.
    parts = getattr(distribution, "distributions", None) or [distribution.distribution]
    chosen = torch.tensor(actions).long().reshape(len(seen), -1, 1).unbind(1)
    expected = sum(p.probs.gather(1, c).log() for p, c in zip(parts, chosen, strict=True))
    np.testing.assert_allclose(ours, expected.detach().ravel(), atol=1e-5)
    assert policy._reader._is_stock != hooked


def test_masks_and_time_limits_are_read_from_other_processes():
    model, factories = make(MaskablePPO, actions=FOUR), [lambda: TimeLimit(masked(), 4)] * 2
    with closing(gym.vector.AsyncVectorEnv(factories, context="fork")) as envs:
        assert time_limit(envs) == 4
        expected = episodes_of(gym.vector.SyncVectorEnv(factories), model, 3)
        np.testing.assert_equal(episodes_of(envs, model, 3), expected)


def test_a_masked_model_needs_masks():
    model = make(MaskablePPO, actions=FOUR)
    for env in (Uneven, vector_of(Uneven)):
        with pytest.raises(ValueError, match=r"action_masks\(\) method.*ActionMasker"):
            mpw.evaluate(env, model, episodes=2)
    with pytest.raises(ValueError, match="must return 4 values"):
        mpw.evaluate(ActionMasker(Uneven(), lambda _: [True] * 3), model, episodes=1)
    with pytest.raises(TypeError, match="not on observations alone"):
        mpw.SB3Policy(model).mode(sample(FLAT))


def test_masks_and_states_last_through_the_attempts_of_a_search():
    class Untried(gym.Wrapper):
        def reset(self, **kwargs):
            self.mask = np.ones(3, bool)
            return super().reset(**kwargs)

        def step(self, action):
            self.mask[action] = False
            return super().step(action)

        def action_masks(self):
            return self.mask

    def search():
        return Untried(mpw.MetaPOMDP(Arms(), mpw.Targets([0, 1, 2]), mpw.final_state))

    report = mpw.evaluate_regret(search, make(MaskablePPO, env=search()), episodes=60, seed=0)
    assert set(report.attempts) == {1, 2, 3}
    model = make(RecurrentPPO, env=search())
    longest = max(episodes_of(search, model), key=len)
    assert len({round(log_prob, 6) for _, _, log_prob in longest}) > 3


def test_all_kinds_share_a_stress_test():
    kinds = (MaskablePPO, RecurrentPPO, QRDQN, ARS)
    models = {kind.__name__: make(kind, actions=FOUR) for kind in kinds}
    report = mpw.stress_test(masked, models, episodes=3, seed=0)
    for name in models:
        assert np.isfinite(report.estimate(name, "worst case", 1.0).value)
