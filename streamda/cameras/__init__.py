"""`streamda watch`: from live cameras, through the daemon, to JSON Lines and MQTT."""
