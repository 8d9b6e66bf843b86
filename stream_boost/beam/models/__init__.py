"""Models on their way into and out of a pipeline."""
