"""From a study's tables and folders to a checked cohort and its dataset."""
