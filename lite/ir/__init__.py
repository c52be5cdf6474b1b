"""A model as a small typed graph, free of any file format."""

from lite.ir.dtypes import DType
from lite.ir.graph import Constant, Graph, Input, Operator, Output

__all__ = ["Constant", "DType", "Graph", "Input", "Operator", "Output"]
