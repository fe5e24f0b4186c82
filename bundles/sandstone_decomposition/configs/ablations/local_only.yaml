# The paper's Table 4: LNFA without its non-local branch.
lnfa: local
