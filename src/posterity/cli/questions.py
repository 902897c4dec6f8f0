"""Commands that ask something of a posterior."""
