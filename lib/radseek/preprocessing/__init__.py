"""Region-of-interest detection, and normalisation of rotation and polarity."""
