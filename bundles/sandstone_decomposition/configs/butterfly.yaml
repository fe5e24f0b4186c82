# The baseline Butterfly-Net: --config_file "['train.json','butterfly.yaml']"
architecture: butterfly
