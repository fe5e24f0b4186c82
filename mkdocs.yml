site_name: spectralzoo
site_description: MONAI bundles for spectral CT
copyright: Research software, not a medical device. Apache License 2.0.

theme:
  name: material
  font: false  # The theme's fonts would come from another host.
  features: [content.code.copy, navigation.sections]

nav:
  - index.md
  - commands.md
  - scans.md
  - tables.md
  - cohorts.md
  - outputs.md
  - dicom-output.md
  - training.md
  - method.md
  - speed.md
  - Model cards:
      - mmdx_decomposition: cards/mmdx_decomposition.md
      - dect_generation: cards/dect_generation.md

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.snippets:
      check_paths: true
  - pymdownx.superfences
  - toc:
      permalink: true

validation:
  anchors: warn
