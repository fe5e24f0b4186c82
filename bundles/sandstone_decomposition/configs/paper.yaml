# The published size, which needs a GPU: --config_file "['train.json','paper.yaml']"
preset: paper
scans: 700
patch_size: 256
batch_size: 4
learning_rate: 0.0005
