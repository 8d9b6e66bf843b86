"""The tests that raise alarms."""
