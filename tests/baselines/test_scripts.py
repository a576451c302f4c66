"""Each script in `baselines/scripts/` runs from any folder, and writes nothing there."""

import runpy
from pathlib import Path

import pytest
from click.testing import CliRunner

from meta_pomdp_baselines.agents import defaults

SCRIPTS = Path(__file__).parents[2] / "baselines" / "scripts"
TINY_AGENT = ["--env", "Pendulum-v1", "--steps", "30", "--episodes", "1"]
RUNS = {
    "sac": (TINY_AGENT, "worst case"),
    "svg": (TINY_AGENT, "worst case"),
    "fictitious_play": (TINY_AGENT, "worst case"),
    "td3": (TINY_AGENT, "-inf"),
    "ppo": (["--env", "MetaPOMDP/BanditMaxEnt-v0", "--steps", "1", "--episodes", "9"], "attempts"),
    "bandit_learners": (["--problems", "3", "--pulls", "5", "--pulls", "20"], "oracle"),
    "soft_q_learning": (["--env", "MetaPOMDP/BanditMaxEnt-v0", "--steps", "999"], "1.000x"),
}


@pytest.mark.parametrize("name", sorted({path.stem for path in SCRIPTS.glob("*.py")} | set(RUNS)))
def test_script(name, tmp_path, monkeypatch):
    arguments, expected = RUNS[name]
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(defaults.COMMON, "learning_starts", 25)
    command = runpy.run_path(str(SCRIPTS / f"{name}.py"))["main"]
    result = CliRunner().invoke(command, arguments, catch_exceptions=False)
    assert result.exit_code == 0
    assert expected in result.output
    assert not any(tmp_path.iterdir())
