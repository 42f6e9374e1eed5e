"""Least squares on every row, in one pass and constant memory."""

from stream_learn.offline.ols.method import Ols

__all__ = ["Ols"]
