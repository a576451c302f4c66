import base64
import io
import json
import pickle
import zipfile

import numpy as np
import pytest
import torch
from gymnasium import spaces
from stable_baselines3 import A2C, DQN, PPO, SAC, TD3
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

import meta_pomdp_wrappers as mpw
from meta_pomdp_baselines.models import load_policy
from meta_pomdp_baselines.models.pickles import read_stubs, rebuild
from tests.wrappers.policies.test_sb3 import DICT, FLAT, IMAGE, SKEWED, Dropping, make, sample
from tests.wrappers.toy import Echo


def draws(policy, space):
    return policy.sample(sample(space), np.random.default_rng(0))


def replace_member(path, name, change):
    with zipfile.ZipFile(path) as archive:
        members = {member: archive.read(member) for member in archive.namelist()}
    members[name] = change(members[name])
    with zipfile.ZipFile(path, "w") as archive:
        for member, content in members.items():
            if content is not None:
                archive.writestr(member, content)


@pytest.fixture
def saved(tmp_path):
    make(SAC).save(tmp_path / "model")
    return tmp_path / "model.zip"


@pytest.mark.parametrize(
    ("algorithm", "observations", "actions", "kwargs"),
    [
        (SAC, DICT, SKEWED, {"use_sde": True, "learning_rate": lambda left: left}),
        (TD3, FLAT, SKEWED, {"policy_kwargs": {"activation_fn": torch.nn.LeakyReLU}}),
        (PPO, FLAT, SKEWED, {"use_sde": True, "policy_kwargs": {"squash_output": True}}),
        (PPO, IMAGE, spaces.MultiBinary(2), {}),
        (A2C, spaces.Discrete(3, start=1), spaces.MultiDiscrete([2, 3]), {}),
        (DQN, FLAT, spaces.Discrete(3), {}),
    ],
)
def test_a_loaded_policy_acts_as_the_model_did(tmp_path, algorithm, observations, actions, kwargs):
    model = make(algorithm, observations, actions, **kwargs)
    model.exploration_rate = 0.3
    model.save(tmp_path / "model")
    state = torch.get_rng_state()
    loaded = load_policy(tmp_path / "model").for_spaces(observations, actions)
    np.testing.assert_equal(draws(loaded, observations), draws(mpw.SB3Policy(model), observations))
    assert torch.equal(state, torch.get_rng_state())


def test_a_trained_image_model_loads(tmp_path):
    model = make(A2C, IMAGE, spaces.Discrete(2)).learn(5)
    model.save(tmp_path / "model")
    loaded = load_policy(tmp_path / "model")
    np.testing.assert_equal(draws(loaded, IMAGE), draws(mpw.SB3Policy(model), IMAGE))


def test_statistics_beside_a_zip_are_not_passed_over(saved):
    saved.with_name("vecnormalize.pkl").touch()
    with pytest.raises(ValueError, match=r"vecnormalize\.pkl may hold"):
        load_policy(saved)
    assert load_policy(saved, vec_normalize=False)


@pytest.mark.parametrize("protocol", [3, 4, 5])
def test_arrays_and_spaces_are_read_from_any_protocol(protocol):
    values = [np.arange(6.0).reshape(2, 3).T, np.float32(2.5), np.arange(3, dtype=">i4")]
    values.append(np.arange(24).reshape(2, 3, 4).transpose(2, 0, 1))
    np.testing.assert_equal(rebuild(read_stubs(pickle.dumps(values, protocol))), values)
    assert rebuild(read_stubs(pickle.dumps(DICT, protocol))) == DICT


class LeavesAMark:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


@pytest.mark.parametrize("key", ["policy_class", "observation_space", "_last_obs", "lr_schedule"])
def test_code_in_a_zip_is_not_run(saved, key):
    mark = saved.with_name("mark")
    entry = {":serialized:": base64.b64encode(pickle.dumps(LeavesAMark(mark))).decode()}
    replace_member(saved, "data", lambda data: json.dumps({**json.loads(data), key: entry}))
    if key == "lr_schedule":
        load_policy(saved)
    else:
        with pytest.raises(ValueError, match=r"io\.open.*--trusted"):
            load_policy(saved)
    assert not mark.exists()


def test_code_in_weights_or_statistics_is_not_run(saved):
    mark, statistics = saved.with_name("mark"), saved.with_name("statistics.pkl")
    statistics.write_bytes(pickle.dumps(LeavesAMark(mark), protocol=2))
    with pytest.raises(ValueError, match="as a VecNormalize file"):
        load_policy(saved, vec_normalize=statistics)
    replace_member(saved, "policy.pth", lambda _: statistics.read_bytes())
    with pytest.raises(ValueError, match="more than weights"):
        load_policy(saved)
    assert not mark.exists()


def test_a_users_own_class_loads_only_when_trusted(tmp_path):
    model = make(SAC, policy_kwargs={"features_extractor_class": Dropping})
    model.save(tmp_path / "model")
    with pytest.raises(ValueError, match=r"Dropping.*--trusted"):
        load_policy(tmp_path / "model.zip")
    loaded = load_policy(tmp_path / "model.zip", trusted=True)
    np.testing.assert_equal(draws(loaded, FLAT), draws(mpw.SB3Policy(model), FLAT))


@pytest.mark.parametrize(("space", "keys"), [(FLAT, None), (DICT, ["b"])])
def test_statistics_are_required_and_applied(tmp_path, space, keys):
    normalized = VecNormalize(DummyVecEnv([lambda: Echo(space, SKEWED)]), norm_obs_keys=keys)
    model = make(A2C, space, env=normalized).learn(10)
    model.save(tmp_path / "model")
    normalized.save(tmp_path / "statistics.pkl")
    with pytest.raises(ValueError, match="trained under VecNormalize"):
        load_policy(tmp_path / "model")
    loaded = load_policy(tmp_path / "model", vec_normalize=tmp_path / "statistics.pkl")
    np.testing.assert_equal(draws(loaded, space), draws(mpw.SB3Policy(model), space))


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda path: path.unlink(), "there is no model zip at"),
        (lambda path: path.write_bytes(b""), "not a zip file"),
        (lambda path: path.write_bytes(path.read_bytes()[:3000]), "cannot read"),
        (lambda path: replace_member(path, "policy.pth", lambda _: None), "no 'policy.pth'"),
        (lambda path: replace_member(path, "policy.pth", lambda data: data[:200]), "cannot read"),
        (lambda path: replace_member(path, "data", lambda _: "{}"), "no 'policy_class'"),
    ],
)
def test_a_missing_or_damaged_model_is_named(saved, damage, cause):
    damage(saved)
    with pytest.raises((ValueError, FileNotFoundError), match=cause) as caught:
        load_policy(saved)
    assert str(saved) in str(caught.value)


def replace_entry(path, key, value):
    replace_member(path, "data", lambda data: json.dumps({**json.loads(data), key: value}))


def pickled(data):
    return {":serialized:": base64.b64encode(data).decode()}


def rename_weights(path, rename):
    def change(data):
        weights = torch.load(io.BytesIO(data), weights_only=True)
        renamed = {rename(name): value for name, value in weights.items() if rename(name)}
        torch.save(renamed, buffer := io.BytesIO())
        return buffer.getvalue()

    replace_member(path, "policy.pth", change)


def test_discrete_spaces_keep_their_type(tmp_path):
    observations, actions = spaces.Discrete(4), spaces.MultiDiscrete([2, 3], dtype=np.int32)
    observations.dtype = np.dtype(np.int32)
    make(A2C, observations, actions).save(tmp_path / "model")
    env = Echo(observations, actions)
    mpw.evaluate(env, load_policy(tmp_path / "model"), episodes=1)
    assert actions.contains(env.taken[0])


@pytest.mark.parametrize(
    "rename",
    [
        lambda name: None if name.startswith(("pi_features", "vf_features")) else name,
        lambda name: f"_orig_mod.{name}",
    ],
    ids=["before SB3 1.7", "compiled"],
)
def test_weights_under_other_names_load(tmp_path, rename):
    model, path = make(A2C, IMAGE, spaces.Discrete(2)), tmp_path / "model.zip"
    model.save(path)
    rename_weights(path, rename)
    np.testing.assert_equal(draws(load_policy(path), IMAGE), draws(mpw.SB3Policy(model), IMAGE))


def test_the_arguments_of_an_old_policy_are_read(tmp_path):
    layers, path = {"pi": [4], "vf": [5]}, tmp_path / "model.zip"
    model = make(PPO, policy_kwargs={"net_arch": layers})
    model.save(path)
    replace_entry(path, "policy_kwargs", {"net_arch": [layers], "sde_net_arch": None})
    np.testing.assert_equal(draws(load_policy(path), FLAT), draws(mpw.SB3Policy(model), FLAT))
    rename_weights(path, lambda name: name.replace("policy_net", "shared_net"))
    with pytest.raises(ValueError, match="share layers"):
        load_policy(path)


@pytest.mark.parametrize(
    ("members", "cause"),
    [
        (["data", "parameters", "parameter_list"], "Stable-Baselines 2"),
        (["model/", "model/data", "model/policy.pth"], "inside the folder model/"),
        (["run/best_model.zip"], r"holds run/best_model\.zip; unpack"),
        (["actor/data.pkl"], r"torch\.save"),
    ],
)
def test_a_zip_of_another_kind_is_named(tmp_path, members, cause):
    with zipfile.ZipFile(tmp_path / "model.zip", "w") as archive:
        for member in members:
            archive.writestr(member, "")
    with pytest.raises(ValueError, match=cause):
        load_policy(tmp_path / "model.zip")


@pytest.mark.parametrize("trusted", [False, True])
@pytest.mark.parametrize(
    ("key", "data", "cause"),
    [
        ("policy_class", b"csbx.sac.policies\nSACPolicy\n.", "load it with SBX"),
        ("policy_class", b"cmy_lost_code.policies\nMine\n.", "needs the module my_lost_code"),
        ("predict", b"N.", "predict was replaced"),
    ],
)
def test_trust_is_not_advised_where_it_cannot_help(saved, key, data, cause, trusted):
    replace_entry(saved, key, pickled(data))
    with pytest.raises(ValueError, match=cause) as caught:
        load_policy(saved, trusted=trusted)
    assert "--trusted" not in str(caught.value)


def test_a_class_from_a_script_needs_the_python_that_saved_it(tmp_path):
    class Setting:
        factor = -1

    class Local(Dropping):
        def __init__(self, space, setting):
            super().__init__(space)
            self.factor = setting.factor

        def forward(self, observations):
            return self.factor * observations

    own = {"features_extractor_class": Local, "features_extractor_kwargs": {"setting": Setting()}}
    model, path = make(SAC, policy_kwargs=own), tmp_path / "model.zip"
    model.save(path)
    with pytest.raises(ValueError, match=r"a class defined in a script.*--trusted"):
        load_policy(path)
    loaded = load_policy(path, trusted=True)
    np.testing.assert_equal(draws(loaded, FLAT), draws(mpw.SB3Policy(model), FLAT))
    replace_member(path, "system_info.txt", lambda _: "- Python: 3.7.10")
    with pytest.raises(ValueError, match=r"runs only on Python 3\.7"):
        load_policy(path)
