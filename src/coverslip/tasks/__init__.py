"""The outcomes that several methods share, each with its metrics."""
