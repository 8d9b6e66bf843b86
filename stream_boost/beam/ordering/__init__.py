"""Bringing each key's records, in order of event time, to the worker that uses them."""
