"""What a method supplies, and the values that it is given and returns."""
