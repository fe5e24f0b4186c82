# Malignant or benign lung nodule. The paper states neither its basis nor its voxel size.
# Needs LUNA22-ISMI; the paper's external test is SPIE-AAPM Lung CT.
# We have not run it on that collection.
network: resnet50
images: mdi
basis: oncology
region: lesion
size: [48, 48, 48]
voxel_mm: [1, 1, 1]
schedule: paper
