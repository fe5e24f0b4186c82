# The paper's Table 1: the Huber loss alone.
hr_weight: 0.0
