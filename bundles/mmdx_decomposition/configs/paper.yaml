# The published size, which needs a GPU: --config_file "['train.json','paper.yaml']"
preset: paper
patch_size: 512
batch_size: 2
learning_rate: 0.0005
