"""Jobs and their admission, whatever protocol they came by."""
