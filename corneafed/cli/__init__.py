"""The `corneafed` command."""
