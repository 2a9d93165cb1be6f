"""The version of corneafed."""

VERSION = "0.3.0"
