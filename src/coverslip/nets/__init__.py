"""Networks, the training loop and the inference runtime."""
