"""Score a model over a folder of pictures."""
