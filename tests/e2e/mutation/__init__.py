"""Mutates real modules, and checks each that cuwarden still trusts. See docs/assurance.md."""
