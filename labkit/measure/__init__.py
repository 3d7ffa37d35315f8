"""The measuring core. It knows nothing of Jupyter, plots or lessons. Start at `study`."""
