"""Problems as typed parts on plain arrays, and their solutions."""
