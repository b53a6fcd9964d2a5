"""Steps between the graph that a user builds and the program that a backend runs."""
