# An ablation, with a linear merge of the two energies in XFAM's place:
# --config_file "['train.json','no_xfam.yaml']"
without: xfam
