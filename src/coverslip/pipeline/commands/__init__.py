"""A library function for each command that is not a stage."""
