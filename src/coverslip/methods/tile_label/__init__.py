"""`tile-label`: a classifier of tiles, from folders of labelled ones or from outlined regions."""
