# The paper's real scan, with two bins and no pyrite: --config_file "['train.json','two_bins.yaml']"
bins_kev: 25-35,45-55
minerals: quartz,calcite
