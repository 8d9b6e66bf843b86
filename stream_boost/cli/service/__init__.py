"""The parts of `run` and `rollback`. docs/service.md says what they promise."""
