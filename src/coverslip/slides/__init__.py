"""Pixels in microns: finding and reading slides, tissue masks, tiles and annotations."""
