"""A front end's table of converters."""

from collections.abc import Callable
from typing import Any, TypeVar

Converter = TypeVar("Converter", bound=Callable[..., Any])
Function = TypeVar("Function", bound=Callable[..., Any])


class Converters(dict[str, Converter]):
    """Converters by the name of their source op."""

    def converts(self, *names: str) -> Callable[[Function], Function]:
        def register(function: Any) -> Any:
            self.update(dict.fromkeys(names, function))
            return function

        return register
