"""How well the model does: in a period, lately and over the run."""
