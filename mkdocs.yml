site_name: meta-pomdp-gym
site_description: Hidden-target tasks, adversarial rewards and reference MaxEnt RL agents
site_dir: build/manual
# So that the built manual can be read from disk.
use_directory_urls: false
exclude_docs: /hooks/

theme:
  name: readthedocs
  navigation_depth: 2

nav:
  - index.md
  - How-tos:
      - Benchmark your algorithm: how-to/benchmark-an-algorithm.md
      - Use another RL library: how-to/use-another-library.md
      - Score an SB3 model: how-to/score-an-sb3-model.md
      - Score a torch policy: how-to/score-a-torch-policy.md
      - Report robustness: how-to/report-robustness.md
      - Hide your task's goal: how-to/wrap-your-task.md
      - Train against an adversary: how-to/train-against-an-adversary.md
      - Hedge among rewards: how-to/choose-among-rewards.md
  - Environments:
      - All environments: environments.md
      - tabular-environments.md
      - continuous-environments.md
      # docs/hooks/environments.py adds a page for each.
  - Wrappers and scores:
      - The MetaPOMDP wrapper: wrappers.md
      - adversaries.md
      - evaluation.md
      - regret.md
      - stress.md
      - disturbances.md
      - physics.md
  - Exact solvers:
      - Hidden targets and MaxEnt: solvers.md
      - Uncertain rewards: robust-solvers.md
  - Training:
      - Learning to search: search.md
      - agents.md
      - ppo.md
      - Runs and their folders: runs.md
      - sweeps.md
      - reports.md
      - NumPy learners and scripts: learners.md
  - The paper and our figures:
      - theory.md
      - results.md
      - speed.md
  - Reference:
      - commands.md
      - limits.md
      - meta_pomdp_gym: api/gym.md
      - meta_pomdp_wrappers: api/wrappers.md
      - meta_pomdp_baselines: api/baselines.md
      - architecture.md

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

hooks:
  - docs/hooks/environments.py

markdown_extensions:
  - attr_list
  - mkdocs-click
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [., wrappers, baselines]
          options:
            extensions: [docs/hooks/examples.py]
            filters: ["!^_"]
            merge_init_into_class: true
            separate_signature: true
            show_root_toc_entry: false
            show_source: false
