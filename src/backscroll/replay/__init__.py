"""Playing logs through the engine with no model, to see what each setting would have cost."""
