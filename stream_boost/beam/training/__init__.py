"""TrainOnWindows: a batch fit for each window."""
