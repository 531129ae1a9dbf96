"""The paper's adaptive query modelling: count the objects, enhance the features, choose the query count."""

from .adaptive_queries import AdaptiveQueries
from .ccm import CCM
from .cgfe import CGFE
from .pki import PKIBlock

__all__ = ["CCM", "CGFE", "AdaptiveQueries", "PKIBlock"]
