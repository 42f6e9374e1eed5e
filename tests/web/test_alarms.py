"""Anomalies and shifted inputs, over HTTP and on the live page."""

from stream_learn import learn
from tests.alarms.plant import plant
from tests.web.hostile import COLUMN
from tests.web.looking import check_readable, table_in
from tests.web.test_live import try_out


def test_an_anomaly_run_is_served_with_its_alerts_and_shifts(page, serving, tmp_path):
    frame = plant(3000)[["pressure", "speed"]].assign(machine="m1")
    frame.loc[2500:, "pressure"] *= 14.5
    frame.rename(columns={"pressure": COLUMN}).to_csv(tmp_path / "plant.csv", index=False)
    learn(tmp_path / "plant.csv", task="anomaly", by="machine", out=tmp_path / "run")
    client = serving(tmp_path / "run")
    rows = [{"x": {"machine": "m1", "speed": speed}} for speed in (100, 300, 400)]
    answers = client.post("/predict?explain=true", json=rows).json()
    assert [(it["alert"], it["column"]) for it in answers[1:]] == [(True, "speed")] * 2
    assert answers[0]["score"] < 0.5 < answers[1]["effects"]["speed"]

    page.goto(str(client.base_url))
    assert (page.inner_text("h1"), page.inner_text("#alerts"), page.inner_text("#drifts")) == (
        "Anomalies",
        "1",
        "1",
    )
    [(blamed, alert)], [(shifted, shift)] = (
        table_in(page.locator(it)).items() for it in ("#flagged", "#shifts")
    )
    assert (blamed, alert["of key"], alert["at row"], shift["in its"]) == (shifted, "m1", "2,501", "mean")
    assert "An alert" in try_out(page, {"speed": "300"}).inner_text()
    check_readable(page)
