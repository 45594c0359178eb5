site_name: gtnpy
strict: true
exclude_docs: "*.py*"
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
            extensions: [docs/reference/readable_types.py]
            filters: ["!^_"]
            show_root_heading: false
            show_root_toc_entry: false
            summary: { classes: true, functions: true }
            show_signature_annotations: false
            show_root_full_path: false
            show_if_no_docstring: false
            show_source: false
            separate_signature: true
            merge_init_into_class: true
nav:
  - index.md
  - tutorial.md
  - glossary.md
  - Guides:
      - own-loss.md
      - recipes.md
      - recordings.md
      - own-text.md
      - other-libraries.md
      - gtn.md
  - In detail:
      - training.md
      - autograd.md
      - algorithms.md
      - speech.md
      - decoding.md
      - cli.md
      - files.md
  - Reference:
      - reference/index.md
      - reference/gtnpy.md
      - reference/criterion.md
      - reference/speech.md
      - reference/torch.md
      - reference/jax.md
  - About:
      - performance.md
      - limits.md
      - architecture.md
extra_css: [tables.css]
