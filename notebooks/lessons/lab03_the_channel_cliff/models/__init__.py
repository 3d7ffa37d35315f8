"""The lab's networks, and the rule by which the runtime lays out their layers."""
