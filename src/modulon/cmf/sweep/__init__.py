"""Many walks at once: what a search is made of, how it runs, and the rows that it gives."""
