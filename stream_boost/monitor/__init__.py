"""Events, predictions and labels in; snapshots and alarms out."""

from stream_boost.monitor.drift_monitor import DriftMonitor

__all__ = ["DriftMonitor"]
