"""Threads, the cluster, compiled loops and the size of memory. Private."""
