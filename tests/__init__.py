"""Tests. Without this file, any installed package named `tests` would hide `tests.support`."""
