"""How data leaves a site: the coordinator sends a query, and the gate releases a masked sum."""
