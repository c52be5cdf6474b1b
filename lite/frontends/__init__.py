"""Front ends read a model's file, and say what it computes as nodes of `lite.ir`."""
