"""How a call reaches its formula: names, units and shapes in, and the quickest way to run it."""
