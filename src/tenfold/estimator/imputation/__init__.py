"""Multiple imputation: gaps are drawn many times, and a family's fits to the completed tables are pooled."""
