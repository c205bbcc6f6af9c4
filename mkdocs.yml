site_name: weald
site_description: Fast decision forests on raw tables, with scores you can believe.

nav:
  - A first model: index.md
  - Examples: examples.md
  - From scikit-learn or fastai: moving.md
  - Tables:
      - Reading and writing: reading.md
      - Column types and missing values: columns.md
      - Names and free text: text.md
  - Models:
      - Choosing a model: choosing-a-model.md
      - Random forests and trees: forests.md
      - Gradient boosting: boosting.md
      - Neural networks and embeddings: embeddings.md
  - Evaluating:
      - Validation, metrics and leakage: validating.md
      - Prediction intervals: uncertainty.md
      - Feature importance and SHAP: explaining.md
      - The HTML report: report.md
  - Deploying:
      - The command line: command-line.md
      - Saving and loading: model-file.md
      - Single rows, ONNX and SQL: shipping.md
      - Dask clusters: clusters.md
      - Limits: limits.md
  - Internals:
      - Benchmarks: benchmarks.md
      - Races:
          - Forests at equal work: races/forest.md
          - Forests at their defaults: races/defaults.md
          - Auto: races/auto.md
      - The engine: engine.md
      - Architecture: architecture.md
  - Reference: reference.md
  - Glossary: glossary.md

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
