"""Problems with counts or concave squares, for the search over supports and branch and bound."""
