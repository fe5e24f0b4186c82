# A 3D DenseNet121 on the raw data: alone, or fused with a CT model whose overlay comes first.
network: densenet121
