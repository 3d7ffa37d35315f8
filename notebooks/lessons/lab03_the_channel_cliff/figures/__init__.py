"""The lab's pictures, and the measurements behind them and the predictions."""
