"""Pictures of a measurement, live and still."""
