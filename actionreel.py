"""Actionreel."""
