# Local and global branches, with a focal loss. A network's overlay after this one makes a fusion:
# --config_file "['train.json','ctm2.yaml','resnet18.yaml']" --ct_weights FILE
ct_model: ctm2
network: null
