"""The parts of scaling_speed.py."""
