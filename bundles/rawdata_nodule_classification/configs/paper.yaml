# The published sizes, which need a GPU: --config_file "['study.json','paper.yaml']"
preset: paper
window: reduction  # the whole detector, and not a crop that follows the lesion
ct_size: 64
ct_voxel_mm: 1.0
epochs: 50
patience: 50  # keeps the epoch that validates best
batch_size: 8  # the paper's 64 took four GPUs
learning_rate: 0.0005
precision: auto
