"""The course machinery: exercises, results, predictions and notebooks. No lesson lives here."""
