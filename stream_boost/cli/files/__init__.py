"""Files of events, as people save them, read in batches. Start at `reader.open_events`."""
