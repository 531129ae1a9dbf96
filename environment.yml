# What `make` installs into .conda/. Everything else comes from setup.cfg through pip.
name: aqfnet-d2
channels:
  - conda-forge
dependencies:
  - python >=3.12  # Whichever the newest build of Detectron2 is for.
  - pip
  - detectron2 0.6.*
  - pytorch >=2.6,<2.16  # Otherwise the solver may take an older CUDA build, which pip would then replace.
  - torchvision
  - py-opencv * headless*
  - scipy
  - timm >=1.0.27
