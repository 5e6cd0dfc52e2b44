"""The papers' descriptors: from a greyscale image to a feature vector."""
