"""From a frame to checked rows, and their splits. No candidate is fitted here."""
