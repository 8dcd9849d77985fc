"""Running the gate on a study's data, at the terminal and in CI."""
