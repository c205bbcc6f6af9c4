site_name: weald
site_description: Fast decision forests on raw tables, with scores you can believe.

nav:
  - A first model: index.md
  - Examples: examples.md
  - Moving to weald: moving.md
  - Tables:
      - Reading and writing: reading.md
      - Columns: columns.md
  - Models:
      - Choosing a model: choosing-a-model.md
      - Forests and trees: forests.md
      - Gradient boosting: boosting.md
      - Networks and embeddings: embeddings.md
  - Judging:
      - Validating: validating.md
      - Uncertainty: uncertainty.md
      - Explaining: explaining.md
      - The report: report.md
  - Running:
      - The command line: command-line.md
      - Shipping: shipping.md
      - Clusters: clusters.md
      - Limits: limits.md
  - Inside:
      - Benchmarks: benchmarks.md
      - Races:
          - Forests at equal work: races/forest.md
          - Forests at their defaults: races/defaults.md
          - One exact tree: races/tree.md
          - The exact search: races/exact.md
          - Extra trees: races/extra.md
          - Entropy: races/entropy.md
          - Boosting: races/boosting.md
          - Auto: races/auto.md
      - The engine: engine.md
      - The model file: model-file.md
      - Architecture: architecture.md
  - Reference: reference.md

theme:
  name: readthedocs
  navigation_depth: 2
extra_css: [site.css]

markdown_extensions:
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_section_style: list
            # An estimator's parameters are dataclass fields, which are in no written signature.
            docstring_options: { warn_unknown_params: false }
            filters: ["!^_"]
            heading_level: 3
            members_order: source
            show_bases: false
            show_labels: false
            show_root_heading: true
            show_source: false

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
