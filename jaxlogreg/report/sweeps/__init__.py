"""What a report shows of a sweep."""
