site_name: jqsp_jax
site_description: Predict, explain and select by web-service quality, from sparse measurements.
strict: true
use_directory_urls: false # so that the site also opens from a folder, with no server
validation:
  anchors: warn
  omitted_files: warn

theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy]

markdown_extensions:
  - admonition
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true, toc_depth: 2 }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_options: { returns_multiple_items: false }
            filters: ["!^_", "^__call__$"]
            members_order: source
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false

nav:
  - Start:
      - index.md
      - tutorial.md
      - glossary.md
  - Your data:
      - data.md
      - tools.md
      - schema.md
      - updating.md
      - time.md
      - backtesting.md
  - Models:
      - models.md
      - jqsp-plus.md
      - gp.md
      - jqsp.md
      - graph.md
      - two-tower.md
      - baselines.md
  - Choosing and explaining:
      - recommending.md
      - planning.md
      - report.md
      - preferences.md
      - rules.md
  - Research:
      - benchmarking.md
      - results.md
      - study.md
      - performance.md
  - Reference:
      - reference.md
      - formats.md
      - architecture.md
  - Python API:
      - api/data.md
      - api/models.md
      - api/own-models.md
      - api/benchmark.md
      - api/selection.md
      - api/rules.md
      - api/nn.md
