"""The playground: type a graph, and watch the optimiser answer."""
