# Survival for five years with renal cell carcinoma.
# Needs TCGA-KIRC; the paper's external test is TCGA-KIRP, TCGA-KICH and CPTAC-CCRCC.
# We have not run it on that collection.
network: resnet50
images: mdi
basis: oncology
region: whole
size: [48, 128, 128]
schedule: paper
