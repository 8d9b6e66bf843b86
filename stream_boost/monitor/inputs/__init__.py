"""What the monitor is given, checked and turned into arrays."""
