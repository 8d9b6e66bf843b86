"""A model in production: events with ids and times, their history, late labels and alerts."""
