"""Changing the champion, in git and in the registry."""
