"""OperatorGraph to graph, with no need of input sizes. A variable that survives keeps its value."""
