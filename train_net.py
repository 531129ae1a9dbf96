#!/usr/bin/env python
"""Train or evaluate from a LazyConfig file, with Detectron2's usual command line. See docs/training.md."""

from aqfnet_d2.engine import main

if __name__ == "__main__":
    main()
