"""Shows ads on one topic, and reports the rare clicks on another, up to two seconds later.

python producers/clicks.py kafka://localhost:9092/views kafka://localhost:9092/clicks
"""

import heapq
import itertools
import random
import time
import uuid

import typer

from stream_learn import Producer


def main(
    views_url: str, clicks_url: str, rate: float = 1000, rows: int | None = None, began: float | None = None
) -> None:
    """With `began`, in seconds since 1970, it first catches up from then."""
    draw = random.Random(0)
    coming: list[tuple[float, str]] = []
    began = began or time.time()
    with Producer(views_url) as views, Producer(clicks_url) as clicks:
        for number in itertools.islice(itertools.count(), rows):
            now = began + number / rate
            time.sleep(max(now - time.time(), 0))
            view, ad = uuid.uuid4().hex, int(1_000_000 ** draw.random() ** 2)
            slot = draw.choice(["top", "side"])
            views.send({"ad": f"ad{ad}", "slot": slot}, id=view, time=now)
            appeal = random.Random(ad).lognormvariate(0, 1) * (3 if slot == "top" else 1)
            if draw.random() < 0.002 * appeal:
                heapq.heappush(coming, (now + draw.uniform(0, 2), view))
            while coming and coming[0][0] < now:
                clicked, view = heapq.heappop(coming)
                clicks.send_label(view, 1, time=clicked)


if __name__ == "__main__":
    typer.run(main)
