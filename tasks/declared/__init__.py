"""Inputs and whole tasks that a job declares as data, so that a site installs nothing."""
