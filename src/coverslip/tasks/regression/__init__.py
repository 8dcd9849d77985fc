"""An outcome that is a number."""
