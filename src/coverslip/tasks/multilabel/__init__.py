"""An outcome that is many targets of two classes each, such as mutations."""
