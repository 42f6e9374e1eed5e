"""`--horizon`: each series' forecast from its own past. Like a lag, it is a feature of a row.

| File | Holds |
|---|---|
| `horizon.py` | The steps and seasons that a run has settled on, and the times that go with them |
| `design.py` | What a forecast is made of, as tables |
| `traces.py` | All that a series keeps of its past |
| `regression.py` | The weights of the terms: those that all series share, and each one's own |
| `state.py` | The arrays |
| `lanes.py` | One forecast: those of the shared and own weights, and their mix |
| `rounds.py` | The compiled pass over rows, and when forecasts are made |
| `forecasts.py` | The columns that rows get |

`engine/forecasting/` adds the bands, the scores, and the effect of columns that are known ahead.
"""
