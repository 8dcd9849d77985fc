"""Tile encoders and the bags of features that they make."""
