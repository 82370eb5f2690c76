"""Reading it: tables, statistics, plots and the report."""
