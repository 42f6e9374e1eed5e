"""The Group Method of Data Handling (Ivakhnenko, 1971): a regression that finds its own terms."""

from stream_learn.offline.gmdh.method import Gmdh

__all__ = ["Gmdh"]
