import json

import numpy as np
import pytest
from stable_baselines3 import PPO

from meta_pomdp_baselines.cli import main
from meta_pomdp_baselines.reproduce import zoo
from meta_pomdp_baselines.runs.csv_files import read_rows
from meta_pomdp_wrappers import SB3Policy, stress_test


def zoo_run(folder, trained_on, task):
    (folder / trained_on).mkdir(parents=True)
    (folder / trained_on / "config.yml").write_text("normalize: false\n")
    model = PPO("MlpPolicy", task, seed=0, device="cpu")
    model.save(folder / f"{trained_on}.zip")
    np.savez(folder / "evaluations.npz", timesteps=[1, 2], results=[[9, 9, 9], [1, 2, 6]])
    return model


def test_the_table_has_the_recorded_return_beside_todays(tmp_path, monkeypatch, capsys):
    for name, value in {"ROBOTS": ["Hopper"], "ALGORITHMS": ["ppo"], "EPISODES": 2}.items():
        monkeypatch.setattr(zoo, name, value)
    model = zoo_run(tmp_path / "ppo/Hopper-v3_1", "Hopper-v3", "Hopper-v5")
    main(["reproduce", "zoo", f"--zoo={tmp_path}", f"--out={tmp_path}", "--workers=1"])
    values = {r["score"]: r["value"] for r in read_rows(tmp_path / "zoo.csv", {"value": float})}
    changes = {"dynamics": {"mass": [0.75, 1.25]}, "disturbances": {}, "noise": ()}
    policy = SB3Policy(model, deterministic=True)
    frame = stress_test("Hopper-v5", policy, episodes=2, seed=0, **changes).to_frame()
    assert values["recorded on -v3"] == 3
    assert values["unchanged -v5"] == pytest.approx(frame.value[0], rel=1e-5)
    assert values["mass"] == pytest.approx(
        frame.value[frame.section == "dynamics"].mean(), rel=1e-5
    )
    assert "recorded on -v3" in capsys.readouterr().out


def test_evaluate_takes_several_zoo_folders_and_their_task(tmp_path):
    folders = [tmp_path / name for name in "ab"]
    for folder in folders:
        zoo_run(folder, "CartPole-v1", "CartPole-v1")
    flags = ["--stress", "--episodes=1", "--workers=1", f"--json={tmp_path}/report.json"]
    main(["evaluate", *map(str, folders), *flags])
    saved = json.loads((tmp_path / "report.json").read_text())
    assert (saved["task"], list(saved["values"])) == ("CartPole-v1", list(map(str, folders)))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("reproduce zoo --out={tmp}", "give --zoo"),
        ("reproduce zoo --out={tmp} --zoo={tmp}", "lacks sac/Hopper-v3_1/evaluations.npz, and 17"),
        ("evaluate {tmp}/run", "name a task with --env"),
    ],
)
def test_what_is_missing_is_named(tmp_path, capsys, arguments, cause):
    zoo_run(tmp_path / "run", "Hopper-v3", "CartPole-v1")
    with pytest.raises(SystemExit):
        main(arguments.format(tmp=tmp_path).split())
    assert cause in capsys.readouterr().err
