# The manual as a site. scripts/docs builds it.
site_name: Gestalt
site_dir: build-docs
use_directory_urls: false # so that the site can be opened as files

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.tabs, search.highlight]
extra_css: [site.css]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight:
      pygments_lang_class: true
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [python]
          options:
            extensions:
              - griffe_public_redundant_aliases
              - griffe_public_wildcard_imports
              - scripts/generator/assigned_functions.py
            filters: ["!^_"]
            docstring_style: null
            group_by_category: false
            members_order: alphabetical
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false

nav:
  - Home: index.md
  - Tutorials:
      - tutorial/tensors.md
      - tutorial/training.md
      - tutorial/ownership.md
      - fine-tuning.md
  - Guides:
      - Getting started:
          - install.md
          - python.md
          - from-pytorch.md
          - coming-from.md
          - global-tensors.md
          - seeing-layouts.md
      - Training at scale:
          - parallelism.md
          - large-models.md
          - pytorch-models.md
          - experts.md
          - fp8.md
          - checkpoints.md
      - Running on a cluster:
          - planning.md
          - dry-run.md
          - rehearsal.md
          - launching.md
          - troubleshooting.md
      - The C programs:
          - gpt.md
          - images.md
  - Reference:
      - Python API:
          - python-api/gestalt.md
          - python-api/tensor.md
          - python-api/nn.md
          - python-api/functional.md
          - python-api/training.md
          - python-api/ranks.md
          - python-api/mathematics.md
          - python-api/torch.md
          - python-api/planning.md
      - api.md
      - ops.md
      - By topic:
          - attention.md
          - indexing.md
          - convolution.md
          - batch-norm.md
          - autograd.md
          - optimizers.md
          - tokens.md
      - errors.md
      - limits.md
      - performance.md
  - Design:
      - architecture.md
      - fusion.md
      - developing.md
