"""Images from folders, arrays and the public sets, as uint8 (count, channels, height, width)."""
