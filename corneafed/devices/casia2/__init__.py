"""What a Tomey Casia2 writes: raw scans, their headers and the ESI table."""
