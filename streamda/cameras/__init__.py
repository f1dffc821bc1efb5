"""`streamda watch` has the daemon classify live cameras, and writes JSON Lines or MQTT."""
