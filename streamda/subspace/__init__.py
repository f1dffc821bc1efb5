"""The mathematics of subspace alignment (Fernando et al., ICCV 2013), in batch and streamed."""
