"""`corneafed check`: what an export holds and what is wrong with it. Nothing is sent."""
