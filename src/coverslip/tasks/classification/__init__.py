"""An outcome that is a class."""
