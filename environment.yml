# What `make` installs into .conda/. Everything else comes from setup.cfg through pip.
name: aqfnet-d2
channels:
  - conda-forge
dependencies:
  - python 3.12.*
  - pip
  - detectron2 0.6.*
  - pytorch >=2.6  # Otherwise the solver may take an older CUDA build, which pip would then replace.
  - torchvision
  - py-opencv * headless*
  - scipy
  - timm >=1.0.27
