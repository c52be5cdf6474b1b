#error "lite has no ModelPacker. Pack the model with `lite-run pack`, or lite.pack in Python."
