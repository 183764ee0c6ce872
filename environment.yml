# conda-forge brings Python. The libraries come from PyPI, whose PyTorch is built for Python 3.15.
name: clrepro
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.15
  - pip
  - pip: ["--editable .[dev]"]
