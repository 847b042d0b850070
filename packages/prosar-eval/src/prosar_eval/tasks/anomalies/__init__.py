"""Alarms on data that is unlike the normal rows. `score.py` says how a score is computed."""

from prosar_eval.tasks.anomalies.assessment import Assessment
from prosar_eval.tasks.anomalies.detector import AnomalyDetector

__all__ = ["AnomalyDetector", "Assessment"]
