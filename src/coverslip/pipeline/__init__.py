"""Projects, study files and the stages that DVC runs."""
