"""The library's entry points. Import them from `tenfold`: this layout is private."""
