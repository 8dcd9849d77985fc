"""Learning from bags of tile features, for any method and any kind of target."""
