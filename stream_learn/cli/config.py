"""`--config`: a command's flags in a TOML file."""

import tomllib
from pathlib import Path
from typing import Any

from stream_learn.base.errors import InputError
from stream_learn.pipeline.settings import key_of


def settings_of(config: Path | None, flags: dict[str, Any]) -> dict[str, Any]:
    """Flags that were typed win."""
    return _read(config) | {key: value for key, value in flags.items() if value is not None}


def _read(config: Path | None) -> dict[str, Any]:
    try:
        settings = tomllib.loads(config.read_text("utf-8-sig")) if config else {}
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {config}: {getattr(error, 'strerror', error)}.") from None
    return {
        key_of(key): _dotted(value) if isinstance(value, dict) else value for key, value in settings.items()
    }


def _dotted(table: dict[str, Any]) -> dict[str, Any]:
    """TOML takes a bare `sasl.username` for a table within a table."""
    flat: dict[str, Any] = {}
    for key, value in table.items():
        inner = _dotted(value) if isinstance(value, dict) else {"": value}
        flat |= {f"{key}.{name}".rstrip("."): item for name, item in inner.items()}
    return flat
