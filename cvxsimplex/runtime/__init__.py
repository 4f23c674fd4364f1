"""Workers, interrupts and compilation."""
