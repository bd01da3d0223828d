# `make docs` builds the manual into build/site. Neither the build nor the site uses the network.
site_name: modulon
site_description: Exact arithmetic on CPUs and GPUs, to commit, encrypt and search
site_dir: build/site
use_directory_urls: false # so that links work when the site is opened as files
exclude_docs: |
  hooks.py
  __pycache__/
hooks: [docs/hooks.py]
extra_css: [style.css]

theme:
  name: material
  font: false
  features: [navigation.tabs, navigation.sections, navigation.footer, content.code.copy]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - admonition
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true, toc_depth: 3 }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_options: { warn_missing_types: false }
            docstring_section_style: list
            filters: ["!^_"]
            inherited_members: true
            show_if_no_docstring: true
            show_root_toc_entry: false
            show_source: false
            show_bases: false
            show_signature_annotations: false
            show_attribute_values: false
            merge_init_into_class: true
            separate_signature: true
            group_by_category: false
            members_order: [__all__, source]
            show_labels: false

nav:
  - Start:
      - index.md
      - install.md
      - devices.md
      - CHANGELOG.md
  - Commit:
      - commit/tutorial.md
      - commit/hashes.md
      - commit/ntt.md
      - commit/trees.md
      - commit/proofs.md
      - commit/file-roots.md
  - Encrypt:
      - encrypt/tutorial.md
      - encrypt/model-tutorial.md
      - encrypt/files.md
      - encrypt/checkpoints.md
      - encrypt/open.md
      - encrypt/keys.md
      - encrypt/openssl.md
      - encrypt/modes.md
      - encrypt/batches.md
      - encrypt/keystream.md
      - encrypt/security.md
  - Search:
      - search/tutorial.md
      - search/discovery.md
      - search/formulas.md
      - search/digits.md
      - search/names.md
      - search/asymptotics.md
      - search/equivalence.md
      - search/fields.md
      - search/recurrences.md
      - search/shards.md
      - search/directions.md
      - search/searches.md
      - search/filters.md
      - search/gpu.md
      - search/clusters.md
      - search/rns.md
      - search/rns-programs.md
      - search/rns-rocm.md
  - Reference:
      - reference/cli.md
      - reference/performance.md
      - reference/limits.md
      - reference/formats.md
      - reference/tables.md
      - reference/glossary.md
      - Python API:
          - reference/modulon.md
          - reference/hashes.md
          - reference/ntt.md
          - reference/merkle.md
          - reference/aes.md
          - reference/checkpoints.md
          - reference/cmf.md
          - reference/rns.md
  - Developers:
      - CONTRIBUTING.md
      - developers/architecture.md
      - developers/checks.md
      - developers/hash-kernels.md
      - developers/ntt-kernels.md
      - developers/aes-kernels.md
      - developers/aes-study.md
      - developers/exact-walks.md
      - developers/direction-search.md
      - developers/field-steps.md
      - developers/float-pass.md
      - developers/factorial-reduction.md
      - developers/gpu-search.md
      - developers/profiles.md
