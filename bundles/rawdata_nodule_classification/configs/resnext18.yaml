# A 3D ResNeXt18 on the raw data: alone, or fused with a CT model whose overlay comes first.
network: resnext18
