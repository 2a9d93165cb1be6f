"""The version of corneafed."""

VERSION = "0.4.0"
