"""The two-tower model's errors on a seeded 80/20 split of MovieLens.

python experiments/movielens.py ml-1m --presets default,paper
"""

import argparse

import jqsp_jax as jq


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", help="MovieLens 100K or 1M")
    parser.add_argument("--presets", default="default,paper")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    train, test = jq.split(jq.read(options.folder), test=0.2, seed=options.seed)
    for preset in options.presets.split(","):
        scores = jq.evaluate(jq.fit(train, "two-tower", preset=preset, seed=options.seed), test).loc["rating"]
        print(f"{preset}: RMSE {scores['rmse']:.4f}, MAE {scores['mae']:.4f}", flush=True)


if __name__ == "__main__":
    main()
