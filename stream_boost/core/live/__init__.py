"""What happens around a model in production: time, history, waiting labels and alerts."""
