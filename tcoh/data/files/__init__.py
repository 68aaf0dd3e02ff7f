"""Finding, downloading and opening the files of any data set or network."""
