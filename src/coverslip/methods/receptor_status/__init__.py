"""`receptor-status`: a patient's class from small random patches, after Seegerer et al. 2020."""
