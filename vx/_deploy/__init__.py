"""What `vx compile` writes besides a bare binary: a `.vx` with its binaries, and a C project."""
