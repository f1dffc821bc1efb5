"""The Python client: connections to daemons, and failover between them."""
