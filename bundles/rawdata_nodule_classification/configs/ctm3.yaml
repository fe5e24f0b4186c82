# One ResNet18, with a margin ranking loss. A network's overlay after this one makes a fusion:
# --config_file "['train.json','ctm3.yaml','resnet18.yaml']" --ct_weights FILE
ct_model: ctm3
network: null
