"""Files to arrays: a folder for each data set, and for what they share."""
