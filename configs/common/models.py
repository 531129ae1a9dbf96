"""The models, in three sizes. A config takes one: `from ..common.models import aqfnet_m as model`.

aqfnet_d2/modeling/sizes.py has their keys.
"""

from aqfnet_d2.modeling.sizes import aqfnet, dfine, quick

aqfnet_m, aqfnet_s, aqfnet_n = map(aqfnet, "msn")  # The paper's.
dfine_m, dfine_s, dfine_n = map(dfine, "msn")  # What it adds to.
quick_m, quick_s, quick_n = map(quick, "msn")  # Ours, for `hires_recipe`.
