"""AdaBoost on a fixed set of rows: the loop, its three rules, and the fit as a whole."""
