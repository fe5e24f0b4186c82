# The paper's Table 1: the HRNet feature loss alone.
huber_weight: 0.0
hr_weight: 1.0
