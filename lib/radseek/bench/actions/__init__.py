"""What a user can do. Each action takes a `Session` and the arguments of the page's request."""
