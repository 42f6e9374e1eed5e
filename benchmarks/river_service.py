"""FastAPI and uvicorn around River, as people write it.

python -m benchmarks.river_service PORT
"""

import sys

import uvicorn
from fastapi import FastAPI
from pydantic import BaseModel
from river import datasets, linear_model, preprocessing


class Question(BaseModel):
    x: dict[str, float]


app, model = FastAPI(), preprocessing.StandardScaler() | linear_model.LinearRegression()


@app.post("/predict")
async def predict(question: Question) -> dict[str, float | str]:
    return {"prediction": model.predict_one(question.x), "snapshot": "none"}


if __name__ == "__main__":
    for x, y in datasets.synth.Friedman(seed=0).take(1000):
        model.learn_one({f"x{number + 1}": value for number, value in x.items()}, y)
    uvicorn.run(app, port=int(sys.argv[1]), log_level="warning", access_log=False)
