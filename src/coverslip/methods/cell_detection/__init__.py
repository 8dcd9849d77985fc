"""`cell-detection`: typed cells, learnt from points, boxes or outlines."""
