# The paper's Table 4: no LNFA.
lnfa: none
