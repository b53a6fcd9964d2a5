"""Hold the simulator against another implementation."""
