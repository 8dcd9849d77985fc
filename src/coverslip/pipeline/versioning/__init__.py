"""Keeping `data/` under DVC, and a project up to date with this release."""
