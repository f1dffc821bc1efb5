"""What an operator does to a whole fleet of daemons, from a command or from the page."""
