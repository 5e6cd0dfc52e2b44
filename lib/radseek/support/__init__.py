"""Infrastructure: the disk cache, atomic writes, the parallel map, settings and the plot style."""
