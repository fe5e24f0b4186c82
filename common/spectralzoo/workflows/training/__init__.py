"""The one training set-up, and the data that the bundles feed it."""
