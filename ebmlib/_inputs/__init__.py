"""A user's files and arrays. Start at `loading.load` and `preprocessor.Preprocessor`."""
