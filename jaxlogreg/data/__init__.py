"""From a user's file or array to a matrix, with the schema that does the same to new rows."""
