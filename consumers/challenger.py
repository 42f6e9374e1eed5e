"""A consumer in Python: River's Hoeffding tree beside our models, on producers/sensor.py.

python consumers/challenger.py kafka://localhost:9092/sensor
"""

import logging

import typer
from river import tree

from stream_learn import LMS, learn


def main(url: str, out: str = "runs/challenger", until_end: bool = False) -> None:
    logging.basicConfig(format="%(message)s")
    logging.getLogger("stream_learn").setLevel(logging.INFO)
    models = {"lms": LMS(), "mlp": "mlp:hidden=16", "tree": tree.HoeffdingTreeRegressor()}
    summary = learn(url, model=models, out=out, until_end=until_end, allow_pickle=True)  # until Ctrl-C
    for label, scores in summary["scores"].items():
        print(f"{label:14} RMSE {scores['rmse']:.3f}")


if __name__ == "__main__":
    typer.run(main)
