site_name: spectralzoo
site_description: MONAI bundles for spectral CT
copyright: Research software, not a medical device. Apache License 2.0.

theme:
  name: material
  font: false  # The theme's fonts would come from another host.
  features: [content.code.copy, navigation.sections]

nav:
  - index.md
  - install.md
  - Tutorials:
      - tutorials/cohort.md
      - tutorials/physicist.md
      - tutorials/rock.md
      - tutorials/rawdata.md
  - Reference:
      - commands.md
      - scans.md
      - tables.md
      - cohorts.md
      - outputs.md
      - dicom-output.md
  - Jobs:
      - pairs.md
      - bases.md
      - sandstone.md
      - diagnosis.md
      - rawdata.md
  - Training:
      - training.md
      - long-training.md
      - mlflow.md
  - Building on it:
      - python.md
      - monai-label.md
      - adding-a-bundle.md
  - Evidence:
      - method.md
      - breast.md
      - speed.md
  - Model cards:
      - cards/mmdx_decomposition.md
      - cards/dect_generation.md
      - cards/sandstone_decomposition.md
      - cards/downstream_diagnosis.md
      - cards/rawdata_nodule_classification.md

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.snippets:
      check_paths: true
  - pymdownx.superfences
  - toc:
      permalink: true

validation:
  anchors: warn
