"""One network per method. `localizers.settings.METHODS` is their table."""
