"""Label records, and the tables that store them."""
