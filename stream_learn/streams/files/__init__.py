"""Files and standard input, in every format that is read."""

from stream_learn.streams.files.source import FileSource

__all__ = ["FileSource"]
