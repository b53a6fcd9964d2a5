"""Paddle inference models. `vx.load` reads them, with no Paddle package."""

__all__: list[str] = []
