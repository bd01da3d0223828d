"""One self-contained HTML page from the result file of a sweep."""
