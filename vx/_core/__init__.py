"""Tensors, graphs, operations, and the records that backends receive."""
