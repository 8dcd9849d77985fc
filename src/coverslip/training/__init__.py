"""Fitting a method's parts in each fold, and the model folder that results."""
