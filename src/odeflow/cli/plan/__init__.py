"""From what the user composed to the settings of a run."""
