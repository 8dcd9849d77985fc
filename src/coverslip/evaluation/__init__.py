"""Scoring held-out patients, and summarising the result beside baselines."""
