"""Tables, text and images behind one protocol, and the user's model on top of it."""

from fast_mmd._domains.base import Batch, Domain, Matrix, all_digests, index_labels, stack
from fast_mmd._domains.images import ImageDomain
from fast_mmd._domains.model import Embed, Model
from fast_mmd._domains.schema import TableSchema
from fast_mmd._domains.tabular import TabularDomain
from fast_mmd._domains.text import TextDomain

__all__ = [
    "Batch",
    "Domain",
    "Embed",
    "ImageDomain",
    "Matrix",
    "Model",
    "TableSchema",
    "TabularDomain",
    "TextDomain",
    "all_digests",
    "index_labels",
    "stack",
]
