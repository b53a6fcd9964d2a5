"""Paddle: the reader and the converters."""
