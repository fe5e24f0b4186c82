# Adenocarcinoma or squamous cell carcinoma of the lung.
# Needs Lung-PET-CT-Dx and NSCLC-Radiomics; the external test is TCGA-LUAD and TCGA-LUSC.
# We have not run it on that collection.
network: resnet50
images: mdi
basis: oncology
region: whole
size: [48, 128, 128]
schedule: paper
