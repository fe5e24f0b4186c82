# An ablation, with the encoder's plain blocks in the decoder too:
# --config_file "['train.json','no_cwvit.yaml']"
without: cwvit
