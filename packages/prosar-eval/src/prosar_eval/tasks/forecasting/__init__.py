"""The forecaster, its parts, and the simple forecasts that it is compared with."""
