"""What the page can ask. It names everything by id, and nothing by path."""
