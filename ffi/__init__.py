"""The driver backend: cffi onto ovxlib, on a board or on the vendor's emulator.

`vx.Context(backend="driver")` selects it. Nothing in here is public.
"""

__all__: list[str] = []
