site_name: gtnpy
strict: true
theme:
  name: readthedocs
  highlightjs: false
markdown_extensions:
  - pymdownx.highlight: { noclasses: true }
  - pymdownx.superfences
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            filters: ["!^_"]
            show_root_heading: true
            show_root_full_path: false
            show_if_no_docstring: true
            show_source: false
            separate_signature: true
            merge_init_into_class: true
nav:
  - index.md
  - tutorial.md
  - gtn.md
  - autograd.md
  - training.md
  - speech.md
  - decoding.md
  - cli.md
  - algorithms.md
  - files.md
  - performance.md
  - limits.md
  - architecture.md
  - reference.md
extra_css: [tables.css]
