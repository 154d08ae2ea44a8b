"""Trees: columns are coded once, one grower grows every tree, and one ensemble predicts. Private."""
