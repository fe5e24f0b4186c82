"""One MLflow run for each command, with nothing in it that could name a patient."""
