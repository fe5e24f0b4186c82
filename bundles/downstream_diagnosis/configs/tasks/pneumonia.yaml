# Epidemic pneumonia, common pneumonia or neither.
# Needs Clean-CC-CCII; the paper's external test is MosMedData.
# We have not run it on that collection.
network: resnet50
images: mdi
basis: pneumonia
region: lungs
size: [32, 128, 128]
share: 0.8  # 128 of 160 pixels
schedule: paper
