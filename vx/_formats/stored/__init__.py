"""The `.vx` file: any graph, as it was written. docs/saving.md gives the format."""
