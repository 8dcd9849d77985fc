"""`slide-label`: a class, a number or many targets, from the tile features of a patient."""
