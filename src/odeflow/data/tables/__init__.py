"""Tables as people save them: their layout, cells, numbers and columns."""
