"""The status that each kind of error gives a request."""

from collections.abc import Iterator
from contextlib import contextmanager

from fastapi import HTTPException

from stream_learn.base.errors import StreamLearnError, Unavailable
from stream_learn.commands.forecast import NoSuchSeries
from stream_learn.commands.predict.fields import TooLarge
from stream_learn.commands.serve.stream import Disagreement

AGAIN = {"Retry-After": "1"}


@contextmanager
def refusing() -> Iterator[None]:
    try:
        yield
    except Unavailable as error:
        raise HTTPException(503, str(error), AGAIN) from None
    except NoSuchSeries as error:
        raise HTTPException(404, str(error)) from None
    except Disagreement as error:
        raise HTTPException(409, str(error)) from None
    except TooLarge as error:
        raise HTTPException(413, str(error)) from None
    except StreamLearnError as error:
        raise HTTPException(422, str(error)) from None
