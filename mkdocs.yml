site_name: scorequant
site_description: Bins that keep the most Fisher information, with nuisances profiled
use_directory_urls: false
exclude_docs: hooks/
hooks: [docs/hooks/maths.py]

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]

validation:
  anchors: warn

markdown_extensions:
  - tables
  - toc: { permalink: true }
  - pymdownx.superfences
  - pymdownx.arithmatex: { generic: true }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [python]
          options:
            docstring_style: numpy
            docstring_section_style: list
            # Docstrings describe related parameters together, and take types from annotations.
            docstring_options: { warn_unknown_params: false, warn_missing_types: false }
            filters: ["!^_", "!^summary$", "!^table$"]
            heading_level: 3
            members_order: source
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false

nav:
  - index.md
  - install.md
  - choosing.md
  - Binning:
      - workspaces.md
      - rebinning.md
      - scores.md
      - rules.md
      - rule-file.md
      - template-fits.md
      - dask.md
      - partitions.md
      - certificates.md
  - Likelihoods:
      - profiles.md
      - selection.md
  - Reference:
      - figures.md
      - mathematics.md
      - limits.md
      - architecture.md
      - api.md
  - Benchmarks:
      - benchmarks/index.md
      - benchmarks/workspace.md
      - benchmarks/rebin.md
      - benchmarks/partition.md
      - benchmarks/sweep.md
      - benchmarks/fit.md
      - benchmarks/features.md
      - benchmarks/dask.md
      - benchmarks/certify.md
      - benchmarks/likelihood.md
