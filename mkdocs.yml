site_name: bfdpy
site_description: Read, edit, convert, link and load ELF, PE/COFF and Mach-O through one model

theme:
  name: material
  font: false # The pages load nothing from elsewhere.
  features: [content.code.copy, navigation.sections]

nav:
  - Overview: index.md
  - Tutorial: tutorial.md
  - Guides:
      - model.md
      - command.md
      - containers.md
      - relocations.md
      - converting.md
      - Loading: loading.md
      - disassembly.md
      - Fuzzing: fuzzing.md
  - Formats:
      - elf.md
      - pe.md
      - macho.md
  - Linking:
      - linking.md
      - linking-elf.md
      - linking-pe.md
      - linking-macho.md
      - Scripts and ld.bfdpy: linker-scripts.md
  - Reference:
      - support.md
      - untrusted-input.md
      - equivalents.md
      - api.md
      - benchmarks.md
  - Internals:
      - architecture.md
      - extending.md

extra_css: [reference.css]
exclude_docs: "*.py"

validation:
  omitted_files: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: null
            extensions: [docs/reference.py]
            filters: ["!^_", "!^(item_type|column_names|noun)$"]
            heading_level: 3
            line_length: 90
            members_order: source
            separate_signature: true
            show_if_no_docstring: true
            show_labels: false
            show_root_full_path: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
            signature_crossrefs: true
