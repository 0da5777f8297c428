"""The widget that explores and edits a tree. Its script only draws what Python sends."""
