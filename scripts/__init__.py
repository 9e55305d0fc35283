"""Commands. Without this file, any installed package named `scripts` would hide the folder."""
