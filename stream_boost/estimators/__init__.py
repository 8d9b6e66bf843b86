"""The public models: parameters, validation and schedule."""
