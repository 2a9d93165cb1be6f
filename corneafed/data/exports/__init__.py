"""Reading a hospital's export. Nothing here writes into it."""
