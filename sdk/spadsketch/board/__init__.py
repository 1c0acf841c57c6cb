"""The link to a board, the virtual board, and flashing."""
