"""The package jqsp."""
