"""The parts of beside_peers.py."""
