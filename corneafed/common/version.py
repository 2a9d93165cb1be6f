"""The version of corneafed."""

VERSION = "0.2.0"
