"""The `coverslip` command."""
