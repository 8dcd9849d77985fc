"""`multimodal-survival`: risk from slides and omics, after Chen et al. 2022."""
