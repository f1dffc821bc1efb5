"""Makes the weights of streamda's learned method. It is no part of the package."""
