# Install: uvx pre-commit install
repos:
  - repo: local
    hooks:
      - id: lint
        name: lint
        entry: make lint
        language: system
        pass_filenames: false
      - id: types
        name: types
        entry: make types
        language: system
        types: [python]
        pass_filenames: false
