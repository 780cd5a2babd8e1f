# Both run serially: files share the modules that they import, which one process parses only once.
- id: torchlint
  name: torchlint
  description: Find bugs in PyTorch code.
  entry: torchlint --force-exclude
  language: python
  types_or: [python, jupyter]
  require_serial: true

- id: torchlint-fix
  name: torchlint --fix
  description: Apply torchlint's safe fixes, and report what is left.
  entry: torchlint --force-exclude --fix
  language: python
  types_or: [python, jupyter]
  require_serial: true
