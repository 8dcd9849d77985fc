"""`slide-label`: a patient's class, from the tile features of all of their slides."""
