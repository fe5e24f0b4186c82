"""What is particular to ``downstream_diagnosis``: its input, networks and arms."""
