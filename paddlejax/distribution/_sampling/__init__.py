"""Samplers that stay right at tiny and huge parameters."""
