"""`Archive` and `compare`, with the indexes, queries and result tables behind them."""
