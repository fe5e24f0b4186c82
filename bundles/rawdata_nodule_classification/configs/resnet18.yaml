# A 3D ResNet18 on the raw data: alone, or fused with a CT model whose overlay comes first.
network: resnet18
