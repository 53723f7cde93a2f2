"""Deep recommenders, built on `fastbandit.neural`. The rest loads them only when they are named."""
