"""The builder's former address, which labs written for an earlier release import."""

from labkit.course.builder import Builder, build, node, normal

__all__ = ["Builder", "build", "node", "normal"]
