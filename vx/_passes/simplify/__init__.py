"""The passes that run as a model loads."""
