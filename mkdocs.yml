site_name: paddlejax
site_description: PaddlePaddle's training toolbox as pure functions for JAX
site_dir: build/site
use_directory_urls: false  # So that the pages also open from disk.

theme:
  name: readthedocs
  highlightjs: false  # It would load from the network. Pygments colours the code instead.
  navigation_depth: 3
exclude_docs: |
  *.py
  __pycache__/
extra_css: [style.css]

nav:
  - index.md
  - Guides:
      - transforms.md
      - optimizers.md
      - pruning.md
      - layers.md
      - models.md
      - inference.md
      - distributions.md
      - examples.md
      - paddle.md
  - Topics:
      - files.md
      - attention.md
      - kernels.md
      - cpu.md
      - text.md
      - distributed.md
      - command-line.md
      - performance.md
      - limits.md
  - Reference:
      - reference/index.md
      - reference/optimizer.md
      - reference/lr.md
      - reference/asp.md
      - reference/nn.md
      - reference/functional.md
      - reference/initializer.md
      - reference/vision.md
      - reference/models.md
      - reference/inference.md
      - reference/distribution.md
      - reference/io.md
      - reference/text.md
      - reference/distributed.md
      - reference/kernels_pallas.md
  - Project:
      - changelog.md
      - contributing.md
      - device.md

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight:
      noclasses: true
      pygments_style: friendly
  - pymdownx.superfences

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            allow_inspection: false
            docstring_style: null
            extensions: [docs/api_reference.py]
            filters: ["!^_", "^__call__$"]
            members_order: __all__
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_if_no_docstring: true
            show_labels: false
            show_signature_annotations: true
            show_source: false
            line_length: 88
