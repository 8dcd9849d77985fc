"""Running slides, folds and searches on Ray."""
