# The published size, which needs a GPU: --config_file "['train.json','paper.yaml']"
preset: paper
pixel_mm: 0.8  # this preset looks at a scan's own pixels
patch_size: 512
batch_size: 4
learning_rate: 0.0005
