"""A reader for each slide format, behind the contract in `slides.source`."""
