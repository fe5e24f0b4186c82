# An ensemble on three sizes of crop, with an AUC loss. A network's overlay after this one makes a fusion:
# --config_file "['train.json','ctm1.yaml','resnet18.yaml']" --ct_weights FILE
ct_model: ctm1
network: null
