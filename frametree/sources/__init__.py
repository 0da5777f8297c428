"""Rows in and out: frames, Arrow, files, folders and text."""
