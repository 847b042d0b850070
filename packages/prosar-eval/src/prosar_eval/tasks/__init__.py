"""What users do with an encoder: forecast, classify, find anomalies, search."""
