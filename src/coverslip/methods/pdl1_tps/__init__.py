"""`pdl1-tps`: the share of tumour cells that stain, after Cheng et al. 2022."""
