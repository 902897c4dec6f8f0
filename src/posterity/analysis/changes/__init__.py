"""When a key's parameter changed: `cells` sums the rows by period, `search` cuts them up, and `report` says so."""
