"""The MLflow store: runs, registered versions and the audit trail."""
