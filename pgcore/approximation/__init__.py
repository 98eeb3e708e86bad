"""Section 6 of Agarwal et al.: policy classes, the compatible regression, and its samplers."""

import lazy_loader

__getattr__, __dir__, _ = lazy_loader.attach(__name__, submodules=["features"])
