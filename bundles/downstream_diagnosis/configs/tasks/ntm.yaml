# Non-tuberculous mycobacterial lung disease. To fine-tune, add --weights of the pneumonia task.
# Needs the mycobacterial CT collection that the paper cites (1,301 patients).
# We have not run it on that collection.
network: resnet50
images: mdi
basis: pneumonia
region: lungs
size: [32, 128, 128]
share: 0.8  # 128 of 160 pixels
schedule: paper
