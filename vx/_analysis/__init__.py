"""The functions behind `inspect`, `compare`, `profile` and `eval`."""
