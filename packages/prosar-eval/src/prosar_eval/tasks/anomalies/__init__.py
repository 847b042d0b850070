"""Alarms on data that is unlike the normal rows."""

from prosar_eval.tasks.anomalies.detector import AnomalyDetector, Assessment

__all__ = ["AnomalyDetector", "Assessment"]
