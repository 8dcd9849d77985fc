"""The one path from inputs to a score, and the ways to call it on new slides."""
