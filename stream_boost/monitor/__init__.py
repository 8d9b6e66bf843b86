"""Events, predictions and labels in; snapshots and alarms out."""

from stream_boost.monitor.drift_monitor import DriftMonitor
from stream_boost.monitor.scorecard import Scorecard
from stream_boost.monitor.snapshot import SNAPSHOT_VERSION, check_snapshot

__all__ = ["SNAPSHOT_VERSION", "DriftMonitor", "Scorecard", "check_snapshot"]
