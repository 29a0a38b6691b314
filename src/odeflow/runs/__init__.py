"""Run folders: their files, and the models and data that their settings describe."""
