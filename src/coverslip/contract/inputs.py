"""The kinds of input that a method can read, and of unit that it can predict for."""

from typing import Literal

# Tile features; folders of labelled tiles; slides read by the method itself; molecular columns.
Input = Literal["bags", "patches", "pixels", "omics"]
Unit = Literal["patient", "slide", "region", "tile"]
