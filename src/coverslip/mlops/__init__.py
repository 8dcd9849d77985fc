"""Tracking, tuning, the registry, the gate and serving."""
