"""The one base class and the one tuning routine. Private."""
