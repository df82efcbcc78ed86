"""Reading a transcript file of any format."""
