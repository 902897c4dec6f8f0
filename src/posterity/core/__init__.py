"""What every layer shares: exact sums, totals, rows, names, numbers and times."""
