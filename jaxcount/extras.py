"""Optional packages, imported with a message that says how to get them."""

from importlib import import_module
from types import ModuleType


def require(module: str, extra: str, purpose: str) -> ModuleType:
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"{purpose} needs the {extra!r} extra ({error}). Install it from jaxcount's source "
            f'folder: pip install "/path/to/jaxcount[{extra}]"',
            name=error.name,
        ) from None
