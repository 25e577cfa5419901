"""Ranking services, by one attribute or by a preference net."""
