site_name: emulib
site_description: Fast emulators that know their own error and limits
strict: true
use_directory_urls: false
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: readthedocs
  highlightjs: false
extra_css: [style.css]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [., backends]
          options:
            docstring_style: numpy
            docstring_options: {warnings: false}  # attrs makes the signatures
            filters: ["!^_"]
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_docstring_attributes: false
            show_labels: false
            show_root_toc_entry: false
            show_signature_annotations: true
            show_source: false
            extensions: [griffe_fieldz: {include_inherited: true}]

nav:
  - index.md
  - Using a spectrum:
      - models.md
      - frameworks.md
      - observables.md
      - analyses.md
  - Your own emulator:
      - tutorial.md
      - importing.md
      - generating.md
      - training.md
      - checking.md
      - inference.md
      - extending.md
  - Reference:
      - benchmarks.md
      - papers.md
      - api/emulib.md
      - api/cosmology.md
      - api/backends.md
      - api/tools.md
      - formats.md
      - architecture.md
