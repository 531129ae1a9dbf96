# What `make` installs into .conda/. Everything else comes from setup.cfg through pip.
name: aqfnet-d2
channels:
  - conda-forge
dependencies:
  - python 3.12.*
  - pip
  - detectron2 0.6.*
  - torchvision
  - py-opencv * headless*
  - scipy
  - timm
