"""Feature names, categories, labels and frames, to and from arrays."""
