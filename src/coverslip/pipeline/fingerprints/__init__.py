"""Hashes of code and files, which decide what runs again."""
