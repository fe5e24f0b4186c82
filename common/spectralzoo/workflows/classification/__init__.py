"""Train, score and compare classifiers on a table of cases, whatever a case's input is."""
