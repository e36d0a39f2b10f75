"""The DuckDB audit trail: plain records in, SQL views out."""
