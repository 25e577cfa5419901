"""The package jqsp_plus."""
