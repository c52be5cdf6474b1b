"""Gives quantized nodes the form that a target computes best. `forms.py` has the overview."""
