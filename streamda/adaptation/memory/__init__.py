"""How a stream holds rows: as they wait for a block, and as the memory of a scene."""
