"""The parts that reading and writing tables are made of."""
