"""Runs the `meta-pomdp` command."""

from meta_pomdp_baselines.cli import main

if __name__ == "__main__":
    main()
