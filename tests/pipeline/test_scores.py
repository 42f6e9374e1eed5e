"""The streamed scores, against scikit-learn's exact ones for the same predictions."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from stream_learn import learn


def scored(source, tmp_path, **options):
    summary = learn(source, out=tmp_path / "run", predictions=tmp_path / "said.csv", **options)
    return summary["scores"], pd.read_csv(tmp_path / "said.csv")[1:]


def test_regression(tmp_path):
    scores, said = scored("synthetic:friedman?rows=3000", tmp_path)
    said["baseline_last"] = pd.read_csv(tmp_path / "said.csv")["y"].shift()
    said["baseline_mean"] = pd.read_csv(tmp_path / "said.csv")["y"].expanding().mean().shift()
    for name, found in scores.items():
        errors = said[name] - said["y"]
        assert {key: found[key] for key in ("rmse", "mae", "rows")} == pytest.approx(
            {"rmse": np.sqrt((errors**2).mean()), "mae": errors.abs().mean(), "rows": errors.count()}
        )


@pytest.mark.parametrize("threshold", [0.5, 0.02])
def test_rare_events(threshold, tmp_path):
    scores, said = scored("synthetic:clicks?rows=100000", tmp_path, model="logistic", threshold=threshold)
    found, y, p = scores["logistic"], said["y"], said["logistic_probability"]
    assert found["roc_auc"] == pytest.approx(metrics.roc_auc_score(y, p), abs=0.0005)
    assert found["average_precision"] == pytest.approx(metrics.average_precision_score(y, p), rel=0.02)
    assert found["log_loss"] == pytest.approx(metrics.log_loss(y, p), rel=1e-3)
    assert found["accuracy"] == pytest.approx(metrics.accuracy_score(y, p >= threshold))
    assert found["recall"] == pytest.approx(metrics.recall_score(y, p >= threshold))
    assert (found["precision"] or 0) == pytest.approx(
        metrics.precision_score(y, p >= threshold, zero_division=0)
    )
    assert (said["logistic"] == (p >= threshold)).all()
    assert found["roc_auc"] > 0.6
