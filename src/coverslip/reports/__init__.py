"""Figures, self-contained HTML pages and slide overlays."""
