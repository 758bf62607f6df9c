"""The learners, one to a file, and a folder for what each family shares."""
