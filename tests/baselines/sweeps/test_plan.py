import pytest

from meta_pomdp_baselines.runs import RunSettings
from meta_pomdp_baselines.sweeps import Job, plan_sweep, read_sweep

FILE = """\
agents = ["sac", "td3"]
envs = ["Hopper-v5", "Ant-v5"]
seeds = ["0-1", 7]
steps = 1e5

[sb3_kwargs]
gamma = 0.9
policy_kwargs.net_arch = [64, 64]

[per_agent.td3]
steps = 50
sb3_kwargs.policy_delay = 3

[per_env."Ant-v5"]
steps = 60
env_kwargs.ctrl_cost_weight = 0.1
"""
SHARED = {"gamma": 0.9, "policy_kwargs": {"net_arch": [64, 64]}}


@pytest.fixture
def file(tmp_path):
    (tmp_path / "sweep.toml").write_text(FILE)
    return tmp_path / "sweep.toml"


def test_a_file_expands_seed_by_seed_with_its_layers(file):
    jobs, td3 = read_sweep(file), SHARED | {"policy_delay": 3}
    ant = {"ctrl_cost_weight": 0.1}
    assert [job.settings.seed for job in jobs] == [0] * 4 + [1] * 4 + [7] * 4
    assert jobs[:4] == [
        Job(RunSettings("sac", "Hopper-v5", sb3_kwargs=SHARED), 100_000),
        Job(RunSettings("td3", "Hopper-v5", sb3_kwargs=td3), 50),
        Job(RunSettings("sac", "Ant-v5", sb3_kwargs=SHARED, env_kwargs=ant), 60),
        Job(RunSettings("td3", "Ant-v5", sb3_kwargs=td3, env_kwargs=ant), 60),
    ]


def test_flags_win_over_every_layer(file):
    jobs = read_sweep(
        file, agents=["td3"], envs=["Hopper-v5"], seeds=["3"], steps=9, sb3_kwargs={"gamma": 0.5}
    )
    kwargs = SHARED | {"gamma": 0.5, "policy_delay": 3}
    assert jobs == [Job(RunSettings("td3", "Hopper-v5", 3, sb3_kwargs=kwargs), 9)]


def test_every_count_may_be_written_with_an_exponent(file):
    file.write_text(f"eval_every = 5e3\n{FILE}")
    assert read_sweep(file)[0].settings.eval_every == 5000


def test_a_file_saved_on_windows_reads_the_same(file):
    jobs = read_sweep(file)
    file.write_text(FILE, encoding="utf-8-sig", newline="\r\n")
    assert read_sweep(file) == jobs
    file.write_text(FILE, encoding="utf-16")
    with pytest.raises(ValueError, match="is not UTF-8 text"):
        read_sweep(file)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (FILE, "", "needs agents"),
        ("steps = 1e5", "", "needs steps"),
        ("1e5", "1.5", "steps must be an integer"),
        ("1e5", "", "not TOML.*line 4"),
        ("seeds =", "seed =", "unknown key 'seed'; did you mean 'seeds'"),
        ('["0-1", 7]', "5", r'ambiguous: write \[5\].*"0-4"'),
        ('["0-1", 7]', '["0-1", 1]', "seeds holds 1 more than once"),
        ('["0-1", 7]', '"3-1"', "rising ranges"),
        ('["0-1", 7]', '"0-99999999999999999999"', "at most 100,000 runs"),
        ('["sac", "td3"]', '["sac", "dqn"]', "agent must be one of"),
        ('["sac", "td3"]', "[1]", "agents must be a list of names"),
        ('per_env."Ant-v5"', 'per_env."Ant-v4"', "did you mean 'Ant-v5'"),
        ("steps = 50", "gamma = 0.5", "per_agent.td3 has the unknown key 'gamma'"),
    ],
)
def test_a_bad_file_is_refused_with_its_name_and_the_cause(file, old, new, message):
    file.write_text(FILE.replace(old, new))
    with pytest.raises(ValueError, match=rf"sweep\.toml.*{message}"):
        read_sweep(file)


def test_an_id_stays_one_folder_name():
    envs = ["MetaPOMDP/Reacher-v0", "MetaPOMDP%2FReacher-v0", "my.module:Env-v0", "../..", "a\\b"]
    names = [job.name for job in plan_sweep("sac", envs, steps=1)]
    assert len(set(names)) == len(envs)
    assert not set("".join(names)) & set("/\\:")
