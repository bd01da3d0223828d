"""Files as people save them: atomic output, text, tables and workbooks."""
