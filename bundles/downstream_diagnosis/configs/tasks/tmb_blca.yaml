# Tumour mutational burden, high or low, in bladder urothelial carcinoma.
# Needs TCGA-BLCA: scans from TCIA, and labels from the Genomic Data Commons.
# We have not run it on that collection.
network: densenet121
images: mdi
basis: oncology
region: whole
size: [48, 128, 128]
schedule: paper
