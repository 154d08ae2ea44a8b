"""Tables of estimates for a manuscript."""
