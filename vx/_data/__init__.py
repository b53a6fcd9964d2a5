"""Pictures, samples and labels, and how a model is fed."""
