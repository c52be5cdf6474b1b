"""Says how a picture becomes a model's input, and builds the nodes that do so in a graph.

`options` holds the choices, and `framing` finds the part of a picture that the input shows.
`nodes` applies both in a graph, as `lite.inputs.pictures` does to a file.
"""
