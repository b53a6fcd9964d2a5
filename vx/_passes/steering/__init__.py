"""Rewrites that keep the driver from the fusions it gets wrong. docs/limits.md lists the faults."""
