"""What each method of `Stream` does: plain functions of a stream's `Ledger` and of validated options."""
