"""What the bundles' configs call: run a cohort, train, evaluate."""

import os

# MLflow sends usage data unless told not to, and nothing of ours contacts a host unasked.
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
