"""What estimators and saved models share at their surface: checks of arguments, and summaries."""
