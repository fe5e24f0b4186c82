# Complete response of locally advanced rectal cancer to chemoradiotherapy.
# Needs the LARC collection that the paper cites (135 patients).
# We have not run it on that collection.
network: resnet50
images: mdi
basis: oncology
region: whole
size: [48, 128, 128]
schedule: paper
