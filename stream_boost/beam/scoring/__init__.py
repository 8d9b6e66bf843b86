"""Score: frozen models, with no state."""
