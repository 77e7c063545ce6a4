"""Imports of optional packages."""

from importlib import import_module
from typing import Any


def require(module: str, extra: str) -> Any:
    """Import ``module``, or say which extra brings it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"this call needs {error.name}, which comes with scorequant's '{extra}' extra: "
            f'run pip install ".[{extra}]" in a clone',
            name=error.name,
        ) from error
