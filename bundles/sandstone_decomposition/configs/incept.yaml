# The baseline Incept-Net: --config_file "['train.json','incept.yaml']"
architecture: incept
