"""The course machinery: exercises, verdicts, predictions and notebooks. No lesson lives here."""
