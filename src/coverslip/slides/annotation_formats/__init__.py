"""A reader for each kind of annotation file. Each gives shapes in level-0 pixels."""
