# An ablation, with equation 21 without its boundary term:
# --config_file "['train.json','no_boundary_loss.yaml']"
boundary_weight: 0
