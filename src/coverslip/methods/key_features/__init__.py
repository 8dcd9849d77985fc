"""`key-features`: tissue patterns found without annotation, after Yamamoto et al. 2019."""
