"""The ways that packets leave and reach a process."""
