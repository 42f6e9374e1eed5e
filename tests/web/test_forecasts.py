"""`GET /forecast`, and the pages of a run with a horizon."""

import io

import pandas as pd
from playwright.sync_api import expect

from stream_learn import compare, forecast, learn
from tests.broker import send_raw
from tests.daemon.running import drain
from tests.forecasting.made_up import days, learnt, messages, waves
from tests.support import until


def test_a_server_forecasts_from_the_latest_record_as_the_run_will(serving, topic, tmp_path):
    frame = waves(days(61))
    send_raw(topic, messages(frame[:150]))
    drain(topic, tmp_path, time="at", by="k", horizon=7)
    client = serving(tmp_path, token="secret")
    assert client.get("/forecast").status_code == 401
    client.headers["Authorization"] = "Bearer secret"
    send_raw(topic, messages(frame[150:]))
    until(lambda: "s2,2021-03-03,1," in client.get("/forecast").text)

    drain(topic, tmp_path)
    expected = forecast(tmp_path)
    served = pd.read_csv(io.StringIO(client.get("/forecast").text))
    pd.testing.assert_frame_equal(served.iloc[:, :4], pd.DataFrame(expected).iloc[:, :4], rtol=1e-12)
    one = client.get("/forecast?key=s1", headers={"Accept": "application/json"}).json()
    assert [it["prediction"] for it in one] == [it["prediction"] for it in expected[7:14]]
    assert client.get("/forecast?key=nobody").status_code == 404
    asked = [{"x": {"k": "s1", "at": at}} for at in ("2021-03-04", "2021-04-01")]
    near, far = client.post("/predict", json=asked).json()
    assert near["prediction"] == one[1]["prediction"]
    assert far["prediction"] is None and "--horizon of 1 week" in far["reason"]

    send_raw(topic, messages(frame[-3:].assign(k="new")[:1]))
    until(lambda: client.get("/forecast?key=new").status_code == 200)
    new = client.post("/predict", json={"x": {"k": "new", "at": "2021-03-03"}}).json()
    assert new["prediction"] and "unknown_levels" not in new


def test_a_run_without_a_horizon_has_no_forecasts(serving, tmp_path):
    learn("synthetic:linear?rows=200", model="lms", out=tmp_path)
    refusal = serving(tmp_path).get("/forecast")
    assert refusal.status_code == 422 and "--horizon" in refusal.text


def test_the_live_page_draws_some_series_and_any_that_is_asked_for(serving, page, tmp_path):
    learnt(tmp_path, waves(days(60), 8))
    compare(tmp_path / "run")
    page.goto(str(serving(tmp_path / "run").base_url))
    expect(page.locator("#outlooks figure")).to_have_count(6)
    expect(page.locator("#steps tbody tr")).to_have_count(4)
    expect(page.locator("#verdict")).to_contain_text("repeating the last season")
    page.get_by_label("k", exact=True).fill("s3")
    page.get_by_role("button", name="Predict").click()
    expect(page.locator("#answer")).to_contain_text("90% likely")
    expect(page.locator("#answer figure")).to_have_count(1)
