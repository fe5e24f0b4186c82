# The paper's Table 4: LNFA without its local branch.
lnfa: non_local
