# Nine planes through a 2D ResNet50. A network's overlay after this one makes a fusion:
# --config_file "['train.json','ctm4.yaml','resnet18.yaml']" --ct_weights FILE
ct_model: ctm4
network: null
