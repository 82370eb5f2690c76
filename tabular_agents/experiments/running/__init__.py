"""Running it: one run on a worker, and many on threads, processes or a cluster."""
