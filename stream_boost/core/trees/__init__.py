"""Trees on a fixed set of rows: seeing, binning, growing and scoring."""
