"""What the notebook measures (`experiments`) and how it is drawn (`plots`)."""
