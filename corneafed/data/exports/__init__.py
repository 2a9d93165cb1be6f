"""Reading a site's export. Nothing here writes into it."""
