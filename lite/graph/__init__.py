"""A model as a small typed graph, free of any file format."""

from lite.graph.dtypes import DType
from lite.graph.model import Constant, Graph, Input, Operator, Output

__all__ = ["Constant", "DType", "Graph", "Input", "Operator", "Output"]
