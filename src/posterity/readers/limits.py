"""How much of an input is read. Each limit is far above real use, and keeps a refusal quick and small."""

LINE_BYTES = 16 * 2**20
"""One line of text, or one item of a JSON array."""
COLUMNS = 16_384
JSON_DEPTH = 64
WORKBOOK_BYTES = 256 * 2**20
"""An xlsx file, unpacked."""
WORKBOOK_HELD_BYTES = 64 * 2**20
"""Those of its parts that aren't sheets or pictures, which are held in memory whole."""
SHEET_ROWS = 2**20
ROW_TAGS = 2**19
"""XML tags in one row of a sheet, all of which are held in memory at once."""
