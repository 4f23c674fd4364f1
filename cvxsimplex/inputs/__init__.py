"""Users' data as clean arrays and numbers, or an error that says what to change."""
