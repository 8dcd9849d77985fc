"""Clinical tables, their checks, and splits by patient."""
