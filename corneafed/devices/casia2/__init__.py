"""Readers for Tomey Casia2 exports: raw scans, their headers and the ESI table."""
